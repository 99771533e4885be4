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

namespace sgo {

#define SGO_CPU_KERNELS                   \
  Status bias_act(const BiasActCall&);    \
  Status upfirdn2d(const Upfirdn2dCall&); \
  Status filtered_lrelu(const FilteredLreluCall&);
namespace baseline {
SGO_CPU_KERNELS
}
namespace avx2 {
SGO_CPU_KERNELS
}

bool has_avx2();  // with FMA and F16C

// Numbered tasks, which threads take one at a time.
class Tasks {
 public:
  explicit Tasks(i64 count) : count_(count) {}
  SGO_INLINE bool take(i64& task) {
    task = __atomic_fetch_add(&next_, 1, __ATOMIC_RELAXED);
    return task < count_;
  }
  SGO_INLINE bool is_finished() const { return next_ >= count_; }

 private:
  i64 count_, next_ = 0;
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
  struct Context {
    Tasks tasks;
    Worker& worker;
  } context{Tasks(count), worker};
  const auto work = [](void* pointer) {
    Context& shared = *static_cast<Context*>(pointer);
    shared.worker(shared.tasks);
  };
  run_threads(i32(min<i64>(threads, count)), work, &context);
  return context.tasks.is_finished() ? kOk : fail_for_memory();
}

}  // namespace sgo
