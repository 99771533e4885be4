// Launching a kernel of an image that sgo_load_image has loaded.
#pragma once

#include "api.h"

namespace sgo {

// Kernels are called <stem>_<dtype>, or just <stem> if they read the dtype from their parameters.
struct Kernel {
  Operator op;
  const char* stem;
  bool is_typed = true;
};

struct Grid {
  i64 blocks;
  i32 threads;
  i32 shared_bytes = 0;
};

// The most that every GPU gives a block without being asked.
constexpr i32 kMaxSharedBytes = 48 * 1024;

// Runs on the target's stream, in its device's primary context. `parameters` is the one argument.
Status launch(const Target& target, Kernel kernel, Grid grid, const void* parameters);

i32 image_sm(const Target& target, Operator op);  // what the loaded image was compiled for
i32 multiprocessors(const Target& target);

}  // namespace sgo
