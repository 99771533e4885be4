// What the launchers of the tensor-core kernels share.
#pragma once

#include "driver/launch.h"
#include "modulated_conv2d/strips.h"

namespace sgo {

SGO_INLINE bool is_aligned(const ConvolutionSizes& sizes) { return sizes.padding == 1; }
SGO_INLINE i32 result_side(i32 side, const ConvolutionSizes& sizes) {
  return side + 2 * sizes.padding - 2;
}

SGO_INLINE bool suits_tiles(const Target& target, const ConvolutionSizes& sizes) {
  const i32 size = size_of(target.dtype);
  // The kernels step from plane to plane in 32 bits.
  const bool is_small = i64(sizes.height + 2) * (sizes.width + 16) < 1 << 28;
  const bool has_whole_rows = is_aligned(sizes) ? size <= 4 && sizes.width * size % 16 == 0
                                                : size == 2 && sizes.width % 2 == 0;
  return multiplies_matrices(target) && is_inside(sizes.padding, 3) && is_small && has_whole_rows;
}

// How many blocks of tiles run on the whole GPU at once.
SGO_INLINE i64 places_for_tiles(const GpuFacts& gpu, i32 shared_bytes) {
  return i64(gpu.multiprocessors) * min(kResidentTileBlocks, blocks_that_fit(gpu, shared_bytes));
}

// For `blocks` that each take a whole multiprocessor: the shares with which the busiest is done
// first. A block takes `overhead` steps more than its share.
SGO_INLINE StripShares share_strips(const GpuFacts& gpu, const ConvolutionSizes& sizes,
                                    i32 strip_columns, i64 blocks, i32 overhead) {
  const i32 steps = divide_up(sizes.width, strip_columns) * (sizes.height + 1);
  const auto time = [&](i32 shares) {
    return divide_up<i64>(blocks * shares, gpu.multiprocessors) *
           (divide_up(steps, shares) + overhead);
  };
  i32 best = 1;
  i64 least = time(1);
  for (i32 shares = 2; shares <= gpu.multiprocessors; shares++)
    if (time(shares) < least) best = shares, least = time(shares);
  return {make_divisor(best), steps, divide_up(steps, best)};
}

}  // namespace sgo
