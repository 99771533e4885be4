// filtered_lrelu for StyleGAN3's filters on 16-bit images, on tensor cores (sm_75 and newer).
//
// Filtering along an axis is a product with a banded matrix; a full filter is a sum of such
// products, one for each of its rows. Sums are float32, and each product's result is rounded to 16
// bits.
// 1. Each warp walks along bands of 16 rows, a square of 16 x 16 samples at a time: up vertically,
//    up horizontally, activation, down horizontally. The samples stay in registers.
// 2. Each warp downsamples a strip of 16 output rows vertically (a full filter does both axes here)
//    and stores it along rows. Meanwhile the next tile's input arrives in shared memory.
#pragma once

#include "filtered_lrelu/matrix_bands.cuh"
#include "filtered_lrelu/matrix_input.cuh"
#include "filtered_lrelu/matrix_strips.cuh"

namespace sgo {

template <class T, class S, SignMode kMode>
SGO_INLINE void matrix(const FilteredLreluParams& p) {
  using G = MatrixTile<S, kMode>;
  using F = FilterMatrices<T, S, kMode>;
  static_assert(G::kWidth * G::kDown % (2 * G::kUp) == 0 && G::kHeight * G::kDown % G::kUp == 0,
                "tiles must share their phases");
  const FilteredLreluCall& call = p.call;
  auto& shared = ptx::shared_memory<typename G::Shared>();
  const i32 warp = warp_index();
  const F filters(p, shared.taps, warp);
  MatrixInput<T, G> input{call, shared, warp, {}};
  Strip<T, S, kMode> strip{call, shared, filters, warp};

  // Blocks that run together take neighbouring tiles, which then meet in the cache: both the
  // input that they share, and the sectors of the result that each writes only in part.
  u32 next = blockIdx.x;
  const u32 step = gridDim.x, end = u32(p.tiling.count);
  Tile tile(p, next);
  float bias = 0, scale = 1;
  // The first round, and one that goes back for a retry, only fetch.
  SGO_NO_UNROLL
  for (bool has_input = false;;) {
    const i32 bands = divide_up((tile.height - 1) * G::kDown + G::kDownTaps, 16);
    const i32 squares =
        min((divide_up(tile.width, 8) - 1) * F::kSquaresPerGroup + F::kGroupReach, G::kSquares);
    if (has_input) {
      if (kMode != kReadSigns && input.has_inexact_padding(tile, bias)) {
        input.add_bias(tile, bias, scale);
        bias = 0;
      } else if (kMayOverflow<T> && scale != 1) {
        input.scale_by(scale);
      }
      // With a full up filter, two bands share 32 rows.
      SGO_NO_UNROLL
      for (i32 band = warp; band < round_up(bands, G::kUpFull ? 2 : 1); band += kLreluWarps)
        walk_band(p, shared, filters, tile, band, squares, bias * scale, scale);
    }
    __syncthreads();

    const Tile coming(p, min(next, end - 1));
    if (kMode != kReadSigns) bias = coming.bias<T>(call);
    if (next < end || !kHasAsyncCopies) input.fetch(coming, bias);
    bool is_finite = true;
    if (has_input && 16 * warp < tile.height) {
      if constexpr (G::kDownFull)
        strip.downsample_fully(squares);
      else
        strip.downsample_vertically(bands);
      is_finite = strip.store(tile, kMayOverflow<T> && scale != 1);
    }
    if (next < end) input.finish_fetch();

    const bool must_retry = __syncthreads_or(kMayOverflow<T> && scale == 1 && !is_finite);
    // The vote tells the compiler that all lanes agree, so the tile's place is worked out once.
    if (kMayOverflow<T> && __any_sync(kAllLanes, must_retry)) {
      next -= step, scale = kRetryScale, has_input = false;
      continue;
    }
    if (next >= end) return;
    if (has_input) scale = 1;
    next += step, tile = coming, has_input = true;
  }
}

}  // namespace sgo
