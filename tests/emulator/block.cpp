#include "block.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

namespace emulator {
namespace {

constexpr size_t kStackBytes = 64 * 1024, kMaxValueBytes = 48, kGuardBytes = 4096;
constexpr unsigned kWarpgroup = 4 * kLanes;
constexpr unsigned char kPoison = 0xff;  // a NaN in every dtype

// Results alternate between two slots, since a quick thread may get to the next barrier early.
struct Barrier {
  unsigned waiting, round;
  bool votes[2];
  alignas(16) char values[2][kLanes * kMaxValueBytes];
};

struct Thread {
  jmp_buf resume;
  bool exists, is_done;
} all[kMaxThreads];
alignas(16) char stacks[kMaxThreads][kStackBytes];

struct {
  void (*kernel)(const void*);
  const void* parameters;
  unsigned block, blocks, threads, thread, alive;
  bool has_moved;
  unsigned char* shared;
  size_t shared_bytes;
  Barrier barrier, warps[kMaxThreads / kLanes], warpgroups[kMaxThreads / kWarpgroup];
} state;
jmp_buf scheduler;

// swapcontext would make a system call each time, so it only starts a thread.
void yield() {
  if (!_setjmp(all[state.thread].resume)) _longjmp(scheduler, 1);
}

void live() {
  for (;; yield()) {
    state.kernel(state.parameters);
    all[state.thread].is_done = state.has_moved = true;
    state.alive--;
  }
}

void resume(unsigned index) {
  state.thread = index;
  if (_setjmp(scheduler)) return;
  if (all[index].exists) _longjmp(all[index].resume, 1);
  all[index].exists = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks[index], .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, live, 0);
  setcontext(&context);
}

void wait(Barrier& barrier, const unsigned& expected) {
  const unsigned round = barrier.round;
  state.has_moved = true;
  for (barrier.waiting++; barrier.round == round && barrier.waiting < expected;) yield();
  if (barrier.round != round) return;
  barrier.waiting = 0;
  barrier.votes[++barrier.round % 2] = false;
}

}  // namespace

void run_block(void (*kernel)(const void*), const void* parameters, unsigned block, unsigned blocks,
               unsigned threads, size_t shared_bytes) {
  if (threads > kMaxThreads) fault("too many threads");
  unsigned char* const memory = static_cast<unsigned char*>(malloc(shared_bytes + 2 * kGuardBytes));
  memset(memory, kPoison, shared_bytes + 2 * kGuardBytes);
  state = {kernel, parameters,           block,       blocks, threads, 0, threads,
           false,  memory + kGuardBytes, shared_bytes};
  for (unsigned i = 0; i < threads; i++) all[i].is_done = false;

  while (state.alive) {
    state.has_moved = false;
    // Odd blocks run their threads backwards, so that a missing barrier shows in either direction.
    for (unsigned i = 0; i < threads; i++) {
      const unsigned index = block % 2 ? threads - 1 - i : i;
      if (!all[index].is_done) resume(index);
    }
    if (!state.has_moved) fault("deadlock: some threads miss a barrier");
  }
  for (size_t i = 0; i < kGuardBytes; i++)
    if (memory[i] != kPoison || state.shared[shared_bytes + i] != kPoison)
      fault("write outside shared memory");
  free(memory);
}

unsigned thread() { return state.thread; }
unsigned block() { return state.block; }
unsigned blocks() { return state.blocks; }
unsigned block_threads() { return state.threads; }

void* shared_memory(size_t bytes) {
  if (bytes > state.shared_bytes) fault("too little shared memory");
  return state.shared;
}

void fault(const char* what) {
  fprintf(stderr, "emulated GPU: %s (block %u, thread %u)\n", what, state.block, state.thread);
  abort();
}

bool wait_for_block(bool vote) {
  bool& votes = state.barrier.votes[state.barrier.round % 2];
  votes |= vote;
  wait(state.barrier, state.alive);
  return votes;
}

void wait_for_warpgroup() { wait(state.warpgroups[state.thread / kWarpgroup], kWarpgroup); }

void pause() { yield(); }
void note_progress() { state.has_moved = true; }

const void* gather_bytes(const void* value, size_t size) {
  Barrier& barrier = state.warps[state.thread / kLanes];
  char* const values = barrier.values[barrier.round % 2];
  memcpy(values + state.thread % kLanes * size, value, size);
  wait(barrier, kLanes);
  return values;
}

}  // namespace emulator
