// Brings a patch of planar images into shared memory.
#pragma once

#include "common/fragments.cuh"
#include "modulated_conv2d/params.h"
#include "modulated_conv2d/weights.h"

// An unrolled loop over the rows of x that a warp reads. Before 11.5, CUDA does not unroll one this
// long, and its arrays would then leave the registers. There the rounds of a copy stay a loop, or
// CUDA 11.3 spills on sm_86.
// clang-format off
#if __CUDACC_VER_MAJOR__ == 11 && __CUDACC_VER_MINOR__ < 5
#define SGO_FOR_INPUT_ROWS(row) \
  repeat_while<kRowsPerWarp + 2>([&](auto turn) { constexpr int row = decltype(turn)::kIs;
#define SGO_END_FOR return true; });
#define SGO_UNROLL_ROUNDS SGO_NO_UNROLL
#else
#define SGO_FOR_INPUT_ROWS(row) SGO_UNROLL for (int row = 0; row < kRowsPerWarp + 2; row++)
#define SGO_END_FOR
#define SGO_UNROLL_ROUNDS SGO_UNROLL
#endif
// clang-format on

namespace sgo {

// With these compilers and GPUs the kernels would spill, unless their steps are kept apart.
constexpr bool kIsShortOfRegisters =
    __CUDACC_VER_MAJOR__ >= 12 || (kHasAsyncCopies && !kIsDataCentreGpu);

// The value, in a way that hides it from the compiler. What follows from it is then worked out
// where it is used, and not kept in registers throughout the products.
template <class Integer>
SGO_INLINE Integer hidden(Integer value) {
  return __shfl_sync(kAllLanes, value, lane());
}
SGO_INLINE u32 hidden_thread() { return hidden(threadIdx.x); }

// The channels of one image, from some channel on.
template <class T>
struct Planes {
  const T* first;
  i32 count, height, width;
};

// Starts to copy kRows rows of kCopies times kBytes, from (top, left), for kChannels channels.
// What lies outside the planes becomes zero. A thread keeps to the same places in every channel.
template <int kRows, int kCopies, int kBytes, int kRowWords, class T, int kChannels,
          int kChannelWords>
SGO_INLINE void copy_patch(u32 (&to)[kChannels][kChannelWords], const Planes<T>& from, i32 top,
                           i32 left) {
  constexpr int kPlaces = kRows * kCopies;
  // With few places, the threads share out the channels too.
  constexpr int kWays = kPlaces <= kTileThreads / 4 ? 4 : kPlaces <= kTileThreads / 2 ? 2 : 1;
  constexpr int kThreads = kTileThreads / kWays, kEach = kChannels / kWays;
  constexpr int kAtOnce = kEach > 16 ? 8 : kEach;  // more addresses would not fit the registers
  const u32 thread = kIsShortOfRegisters && !kIsDataCentreGpu ? hidden_thread() : threadIdx.x;
  const i32 channel = thread / kThreads * kEach, plane_bytes = from.height * from.width * sizeof(T);
  SGO_UNROLL_ROUNDS
  for (int round = 0; round < divide_up(kPlaces, kThreads); round++) {
    const i32 place = thread % kThreads + round * kThreads;
    if (place >= kPlaces) continue;
    const i32 row = top + place / kCopies, column = left + place % kCopies * (kBytes / sizeof(T));
    const i32 real =
        is_inside(row, from.height) && is_inside(column, from.width) ? from.count - channel : 0;
    const T* const source =
        ptx::advance(from.first + (row * from.width + column), channel, plane_bytes);
    u32* const target = &to[channel][place / kCopies * kRowWords + place % kCopies * (kBytes / 4)];
    SGO_UNROLL_BY(kAtOnce)
    for (int k = 0; k < kEach; k++)
      ptx::copy_or_clear<kBytes>(target, k * kChannelWords, ptx::advance(source, k, plane_bytes),
                                 k < real);
  }
}

// The same for the rows of x that a tile of the result at (top, left) depends on.
template <class G, class T, class Array>
SGO_INLINE void copy_inputs(Array& to, const Planes<T>& x, i32 top, i32 left, i32 padding) {
  copy_patch<G::kRows + 2, G::kCopies, G::kCopyBytes, G::kRowWords>(to, x, top - padding,
                                                                    left - G::margin(padding));
}

// A ring of stages in shared memory. fetch(stage) starts the block's next copies, if any are left.
template <class Stage, int kCount>
class Pipeline {
 public:
  template <class Fetch>
  SGO_INLINE Pipeline(Stage (&ring)[kCount], Fetch fetch) : stages(ring) {
    SGO_NO_UNROLL
    for (i32 i = 0; i + 1 < kCount; i++) {
      fetch(stages[i]);
      ptx::end_copy_group();
    }
  }

  // Gives up the stage before, and returns the next one when it has arrived.
  template <class Fetch>
  SGO_INLINE const Stage& next(Fetch fetch) {
    if constexpr (kCount > 1) ptx::wait_for_groups_but<kCount - 2>();
    __syncthreads();
    fetch(stages[current]);
    ptx::end_copy_group();
    if constexpr (kCount == 1) __syncthreads();
    current = current + 1 == kCount ? 0 : current + 1;
    return stages[current];
  }

 private:
  Stage (&stages)[kCount];
  i32 current = kCount - 1;
};

template <int kCount>
SGO_INLINE Vector<u32, kCount> words_at(const u32* address) {
  return *reinterpret_cast<const Vector<u32, kCount>*>(address);
}

// Adds half a unit of the last place that tensor cores read. This takes fewer instructions than
// cvt.rna, and keeps NaN, which an integer sum would not.
SGO_INLINE u32 rounding_for_tf32(u32 bits) {
  return bit_cast<u32>(bit_cast<float>(bits & 0xff800000u) * 0x1p-11f + bit_cast<float>(bits));
}

// Two 16-bit values from two words: the low halves, the high halves, or the two that meet.
SGO_INLINE u32 low_halves(u32 a, u32 b) { return __byte_perm(a, b, 0x5410); }
SGO_INLINE u32 high_halves(u32 a, u32 b) { return __byte_perm(a, b, 0x7632); }
SGO_INLINE u32 middle_halves(u32 a, u32 b) { return __byte_perm(a, b, 0x5432); }

}  // namespace sgo
