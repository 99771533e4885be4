#include "common/host.h"

#include "common/dtypes.h"
#include "common/status.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#include <sys/mman.h>
#endif
#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace sgo {
namespace {

constexpr double kCostWorthAThread = 100e3;  // starting one takes about a third of that

struct Job {
  void (*work)(void*);
  void* context;
};

#ifdef _WIN32
using Thread = HANDLE;

DWORD WINAPI run_job(void* job) {
  static_cast<Job*>(job)->work(static_cast<Job*>(job)->context);
  return 0;
}
bool start(Thread& thread, Job& job) {
  thread = CreateThread(nullptr, 0, run_job, &job, 0, nullptr);
  return thread != nullptr;
}
void join(Thread thread) {
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}
#else
using Thread = pthread_t;

void* run_job(void* job) {
  static_cast<Job*>(job)->work(static_cast<Job*>(job)->context);
  return nullptr;
}
bool start(Thread& thread, Job& job) {
  return pthread_create(&thread, nullptr, run_job, &job) == 0;
}
void join(Thread thread) { pthread_join(thread, nullptr); }
#endif

// __builtin_cpu_supports needs start-up code that not every toolchain links.
bool detect_avx2() {
#ifdef __x86_64__
  constexpr u32 kFeatures = bit_FMA | bit_OSXSAVE | bit_AVX | bit_F16C;
  constexpr u32 kSavesVectorRegisters = 0b110;
  u32 a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & kFeatures) != kFeatures) return false;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & kSavesVectorRegisters) != kSavesVectorRegisters) return false;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
#else
  return false;
#endif
}

const bool kHasAvx2 = detect_avx2();

}  // namespace

bool has_avx2() { return kHasAvx2; }

i32 threads_for(const Target& target, double cost) {
  return i32(max(1.0, min<double>(cost / kCostWorthAThread, min(target.threads, kMaxThreads))));
}

void run_threads(i32 threads, void (*work)(void*), void* context) {
  Job job{work, context};
  Thread started[kMaxThreads];
  i32 count = 0;
  while (count + 1 < threads && start(started[count], job)) count++;
  work(context);
  while (count > 0) join(started[--count]);
}

void expect_to_fill([[maybe_unused]] const Target& target, [[maybe_unused]] u64 data,
                    [[maybe_unused]] i64 elements) {
#ifdef MADV_HUGEPAGE
  constexpr u64 kHugePage = 2 << 20;
  const u64 begin = round_up(data, kHugePage);
  const u64 end = (data + elements * size_of(target.dtype)) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // a hint
#endif
}

Status fail_for_memory() { return fail("out of memory for the CPU kernel's row buffers"); }

}  // namespace sgo

const char* sgo_cpu_variant() { return sgo::has_avx2() ? "avx2" : "baseline"; }
