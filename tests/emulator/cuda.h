// CUDA's built-ins for a host compiler, so that the real kernels compile and run on a CPU.
#pragma once

#include <math.h>
#include <string.h>

#include "block.h"

#define __CUDACC_RTC__
#define __CUDACC_VER_MAJOR__ 11
#define __CUDACC_VER_MINOR__ 8
#define __forceinline__ inline
#define __noinline__
#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)

#define threadIdx (emulator::Index{emulator::thread()})
#define blockIdx (emulator::Index{emulator::block()})
#define gridDim (emulator::Index{emulator::blocks()})
#define blockDim (emulator::Index{emulator::block_threads()})

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

template <class T>
T __ldg(const T* address) {
  return *emulator::aligned(address);
}

inline float __fdividef(float a, float b) { return a / b; }

inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> shift % 32;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) << shift % 32 >> 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; i++)
    result |= ((1ull * high << 32 | low) >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

inline void __syncthreads() { emulator::wait_for_block(false); }
inline void __syncwarp() { emulator::gather('x'); }
inline bool __syncthreads_or(bool vote) { return emulator::wait_for_block(vote); }

inline bool __any_sync(unsigned, bool vote) {
  return memchr(emulator::gather(vote), true, emulator::kLanes);
}

template <class T>
T __shfl_sync(unsigned, T value, unsigned lane) {
  return emulator::gather(value)[lane % emulator::kLanes];
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
  return __shfl_sync(mask, value, emulator::thread() ^ distance);
}
