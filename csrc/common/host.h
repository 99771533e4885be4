// What the CPU kernels need of the machine: threads, and the choice of an instruction set.
#pragma once

#include "api.h"

// Each cpu.cpp is compiled once for every instruction set, into the namespace SGO_ISA.
#ifdef SGO_AVX2
#define SGO_ISA avx2
#else
#define SGO_ISA baseline
#endif

#ifdef __x86_64__
#define SGO_CPU_KERNEL(name) (sgo::has_avx2() ? sgo::avx2::name : sgo::baseline::name)
#else
#define SGO_CPU_KERNEL(name) sgo::baseline::name
#endif

// Makes a call whose target is the CPU.
#define SGO_RUN_ON_CPU(name, call) \
  ((call).target.is_dry_run ? sgo::kOk : SGO_CPU_KERNEL(name)(call))

namespace sgo {

bool has_avx2();  // with FMA and F16C

constexpr i32 kMaxThreads = 256;

// Consecutive tasks that are still to be taken, on a cache line of their own.
struct alignas(64) Share {
  i64 next, end;
};

// One thread's way through numbered tasks: its own share, then what is left of the others'.
// Neighbouring tasks write to the same huge page. Threads that took them in turn would each fault
// that page in and clear it, and all but one would throw their work away.
class Tasks {
 public:
  SGO_INLINE Tasks(Share* shares, i32 count, i32 own) : shares_(shares), count_(count), own_(own) {}
  SGO_INLINE bool take(i64& task) {
    for (; emptied_ < count_; emptied_++) {
      Share& share = shares_[(own_ + emptied_) % count_];
      task = __atomic_fetch_add(&share.next, 1, __ATOMIC_RELAXED);
      if (task < share.end) return true;
    }
    return false;
  }

 private:
  Share* shares_;
  i32 count_, own_, emptied_ = 0;
};

// How many threads `cost`, in rough nanoseconds, is worth.
i32 threads_for(const Target& target, double cost);

// Runs work(context) on this thread and `threads` - 1 new ones, and waits for them. There is no
// pool, so a forked child has nothing to repair.
void run_threads(i32 threads, void (*work)(void*), void* context);

// Says that a fresh result is about to be written whole. Faulting it in page by page would take
// several times longer than the kernels do.
void expect_to_fill(const Target& target, u64 data, i64 elements);

Status fail_for_memory();

// Calls worker(tasks) on each thread. One that can't get its scratch memory just returns.
template <class Worker>
SGO_INLINE Status run_tasks(i32 threads, i64 count, Worker worker) {
  threads = i32(max<i64>(1, min<i64>(threads, count)));
  Share shares[kMaxThreads];
  for (i32 i = 0; i < threads; i++) shares[i] = {count * i / threads, count * (i + 1) / threads};
  struct Context {
    Share* shares;
    i32 threads, started;
    Worker& worker;
  } context{shares, threads, 0, worker};
  const auto work = [](void* pointer) {
    Context& shared = *static_cast<Context*>(pointer);
    const i32 own = __atomic_fetch_add(&shared.started, 1, __ATOMIC_RELAXED);
    Tasks tasks(shared.shares, shared.threads, own);
    shared.worker(tasks);
  };
  run_threads(threads, work, &context);
  // Any thread that got to work has emptied every share.
  return shares[0].next >= shares[0].end ? kOk : fail_for_memory();
}

}  // namespace sgo
