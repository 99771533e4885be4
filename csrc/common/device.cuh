// What all kernels share: loops, and finding a thread's place.
#pragma once

#include "common/ptx.cuh"
#include "common/tiling.h"

#define SGO_UNROLL _Pragma("unroll")
#define SGO_NO_UNROLL _Pragma("unroll 1")
#define SGO_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

// Like SGO_FOR_16_BIT, for the types that the libraries multiply on this GPU's tensor cores, and
// for those that our kernels do. native/tensor_cores.py and multiplies_matrices say the same.
#if __CUDA_ARCH__ >= 800
#define SGO_FOR_TENSOR_CORE_TYPES SGO_FOR_UP_TO_32_BIT
#define SGO_FOR_MATRICES SGO_FOR_UP_TO_32_BIT
#define SGO_FOR_16_BIT_MATRICES SGO_FOR_16_BIT
#elif __CUDA_ARCH__ >= 750
#define SGO_FOR_TENSOR_CORE_TYPES SGO_FOR_FLOAT16
#define SGO_FOR_MATRICES SGO_FOR_FLOAT16
#define SGO_FOR_16_BIT_MATRICES SGO_FOR_FLOAT16
#else
// Only sm_70 uses these, but code of its own would be one more compile in every build.
#define SGO_FOR_TENSOR_CORE_TYPES SGO_FOR_FLOAT16
#define SGO_FOR_MATRICES(MACRO)
#define SGO_FOR_16_BIT_MATRICES(MACRO)
#endif

namespace sgo {

constexpr u32 kAllLanes = 0xffffffffu;

// Whether copies into shared memory go on while their threads compute.
constexpr bool kHasAsyncCopies = __CUDA_ARCH__ >= 800;

// A kernel's launch bounds say how many blocks should fit on a multiprocessor together, which sets
// its share of registers. Consumer GPUs need less in flight to fill their memory bus, so there a
// kernel gets the registers of one block fewer, and never spills.
constexpr bool kIsDataCentreGpu =
    __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10;
constexpr int resident_blocks(int at_most) { return kIsDataCentreGpu ? at_most : at_most - 1; }

template <int kValue>
struct Constant {
  static constexpr int kIs = kValue;
};

// Calls body(Constant<i>()) for i up to kCount, while it returns true. The compiler for sm_100 and
// up does not unroll a long loop with a `break`, and its arrays would then leave the registers.
template <int kCount, int kTurn = 0, class Body>
SGO_INLINE void repeat_while(Body body) {
  if constexpr (kTurn < kCount) {
    if (body(Constant<kTurn>())) repeat_while<kCount, kTurn + 1>(body);
  }
}

// Divides `index` by `size` and returns the remainder.
SGO_INLINE u32 peel(u32& index, Divisor size) {
  const u32 quotient = (__umulhi(index, size.multiplier) + index) >> size.shift;
  const u32 remainder = index - quotient * size.value;
  index = quotient;
  return remainder;
}

// 64-bit division is many times slower, and few tensors need it.
SGO_INLINE u64 peel(u64& index, u64 size) {
  const u64 quotient = (index | size) >> 32 ? index / size : u32(index) / u32(size);
  const u64 remainder = index - quotient * size;
  index = quotient;
  return remainder;
}

SGO_INLINE u64 thread_index(int block_threads) {
  return u64(blockIdx.x) * block_threads + threadIdx.x;
}

// The same for all lanes, and in a way that the compiler can tell.
SGO_INLINE i32 warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0); }

template <class W>
SGO_INLINE W warp_sum(W value) {
  SGO_UNROLL
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

struct Place {
  u32 image, channel;
  i32 row, column;
};

SGO_INLINE Place locate(u32 index, const Tiling& tiling) {
  Place place;
  const u32 inner = peel(index, tiling.inner_channels);
  place.column = peel(index, tiling.columns);
  place.row = peel(index, tiling.rows);
  place.channel = inner + peel(index, tiling.outer_channels);
  place.image = index;
  return place;
}

}  // namespace sgo
