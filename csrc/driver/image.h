// An operator's device code on one GPU, and the kernels that have been looked up in it.
#pragma once

#include "driver/cuda.h"
#include "driver/launch.h"

namespace sgo {

// Lists here only ever grow, so they are read without a lock. Two threads may add the same item.
struct Function {
  Function* next;
  const char* stem;
  const char* suffix;
  cuda::Handle handle;
};

// The code as loaded into one context.
struct Module {
  Module* next;
  u64 context;  // see context_key in image.cpp
  cuda::Handle handle;
  Function* functions;
};

struct alignas(16) Image {
  GpuFacts facts;
  i32 device;  // the driver's handle
  cuda::Handle primary_context;
  Module primary;  // its `next` starts the list of the other contexts' modules
  char* code;      // kept for those
};

SGO_INLINE Image& image_of(const Target& target) { return *reinterpret_cast<Image*>(target.image); }

// The kernel's handle in `context`, which is current and belongs to the image's device.
Status find_kernel(Image& image, cuda::Handle context, const char* stem, const char* suffix,
                   cuda::Handle& kernel);

// Runs action(context) in a context of the image's device. That is the current one if it will do,
// since the default stream and a green context's streams belong to it. But a new thread has none,
// and torch's current device may be another.
template <class Action>
Status on_device(const Image& image, Action action) {
  cuda::Handle current;
  SGO_CUDA(cuCtxGetCurrent, &current);
  if (current == image.primary_context) return action(current);
  if (current) {
    i32 device;
    SGO_CUDA(cuCtxGetDevice, &device);
    if (device == image.device) return action(current);
  }
  SGO_CUDA(cuCtxSetCurrent, image.primary_context);
  const Status status = action(image.primary_context);
  SGO_CUDA(cuCtxSetCurrent, current);
  return status;
}

}  // namespace sgo
