#include "common/factor.h"

namespace {
__device__ __noinline__ float scaled(float x) { return x * kFactor; }
}  // namespace

extern "C" __global__ void scale(float* x) { x[threadIdx.x] = scaled(x[threadIdx.x]); }
