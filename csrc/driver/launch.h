// Launching a kernel of an image that sgo_load_image has loaded.
#pragma once

#include "api.h"

namespace sgo {

// Kernels are called <stem>_<dtype>, or just <stem> if they read the dtype from their parameters.
struct Kernel {
  const char* stem;  // a literal: the kernel is remembered by this address
  bool is_typed = true;
};

struct Grid {
  i64 blocks;
  i32 threads;
  i32 shared_bytes = 0;  // up to GpuFacts::most_shared_bytes
};

// What every GPU can give a block.
constexpr i32 kPortableSharedBytes = 48 * 1024;

// What the choice of a kernel and a grid may depend on.
struct GpuFacts {
  i32 image_sm;  // what the loaded image was compiled for
  i32 multiprocessors;
  i32 most_shared_bytes;  // for one block
  i32 multiprocessor_shared_bytes;
  i32 reserved_shared_bytes;  // that the system takes of those for each block
};

const GpuFacts& facts_of(const Target& target);

// Whether the image has our tensor-core kernels for the target's dtype.
bool multiplies_matrices(const Target& target);

// As kHasAsyncCopies in the image's kernels.
SGO_INLINE bool has_async_copies(const GpuFacts& gpu) { return gpu.image_sm >= 80; }

// How many blocks a multiprocessor has shared memory for, and at least one.
i32 blocks_that_fit(const GpuFacts& gpu, i32 shared_bytes);

// Runs on the target's stream. `parameters` is the kernel's one argument.
Status launch(const Target& target, Kernel kernel, Grid grid, const void* parameters);

}  // namespace sgo
