// The 4x4 filter of the upsampling kernels.
#pragma once

#include "modulated_conv2d/tile_products.cuh"

namespace sgo {

// It is separable if it is, to rounding, its second row times a factor for each row. StyleGAN2's
// is, though it is stored whole. Each lane holds one tap, so a whole warp must ask.
struct UpsamplingFilter {
  const i32 row = lane() / kBlurTaps % kBlurTaps, column = lane() % kBlurTaps;
  const float tap, factor;

  // 4 makes up for the zeros between the pixels.
  SGO_INLINE UpsamplingFilter(const Filter& filter, float gain)
      : tap(4 * gain * tap_at<float>(filter, row, column)),
        factor(__fdividef(at(row, 1), at(1, 1))) {}

  SGO_INLINE float at(i32 i, i32 j) const { return __shfl_sync(kAllLanes, tap, i * kBlurTaps + j); }
  SGO_INLINE bool is_separable() const {
    return !__any_sync(kAllLanes,
                       !(magnitude(factor * at(1, column) - tap) <= 1e-6f * magnitude(tap)));
  }
};

}  // namespace sgo
