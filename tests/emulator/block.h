// Runs one block of a kernel. Its threads are coroutines, which switch where they wait for each
// other.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(default)  // the images call these
namespace emulator {

constexpr unsigned kLanes = 32, kMaxThreads = 512;

struct Index {
  unsigned x;
};

void run_block(void (*kernel)(const void*), const void* parameters, unsigned block, unsigned blocks,
               unsigned threads, size_t shared_bytes);

unsigned thread();
unsigned block();
unsigned blocks();
unsigned block_threads();
void* shared_memory(size_t bytes);
[[noreturn]] void fault(const char* what);

// Returns whether any thread voted.
bool wait_for_block(bool vote);

void wait_for_warpgroup();

// For a thread that waits until another has changed shared memory, and for that other.
void pause();
void note_progress();

// Waits for the warp, and returns what each of its lanes passed, one after the other.
const void* gather_bytes(const void* value, size_t size);

template <class T>
const T* gather(const T& value) {
  return static_cast<const T*>(gather_bytes(&value, sizeof value));
}

// A GPU faults where a CPU would just be slow.
template <class T>
T* aligned(T* address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(T)) fault("misaligned access");
  return address;
}

}  // namespace emulator
#pragma GCC visibility pop
