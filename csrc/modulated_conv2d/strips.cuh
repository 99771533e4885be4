// A block's walk down the strips of strips.h.
#pragma once

#include "modulated_conv2d/strips.h"
#include "modulated_conv2d/tile_products.cuh"

namespace sgo {

// A step depends on the rows of the two before it, so a block starts that much before its share.
constexpr int kEarlierSteps = 2;

struct StripPlace {
  i32 strip, row;

  SGO_INLINE void advance(i32 height) {
    if (++row > height) row = 0, strip++;
  }
};

struct StripWalk {
  i32 image, steps;
  StripPlace start;

  // `share` counts those of all images.
  static SGO_INLINE StripWalk of(u32 share, const StripShares& shares, i32 height) {
    const i32 first = peel(share, shares.count) * shares.block_steps;
    return {i32(share),
            min(shares.block_steps, shares.image_steps - first) + kEarlierSteps,
            {first / (height + 1), first % (height + 1) - kEarlierSteps}};
  }
};

// One row of a float16 image, from a channel and a column on.
class StripRow {
 public:
  SGO_INLINE StripRow(u64 images, const ConvolutionSizes& sizes, i32 channels, i32 image,
                      i32 first_channel, i32 row, i32 left)
      : left(left),
        width(sizes.width),
        plane_bytes(sizes.height * width * sizeof(Float16)),
        real_channels(is_inside(row, sizes.height) ? channels - first_channel : 0),
        start(ptx::advance(reinterpret_cast<const Float16*>(images) + (row * width + left),
                           image * channels + first_channel, plane_bytes)) {}

  // Starts to copy 16 bytes to shared memory. Outside the image they become zero.
  SGO_INLINE void copy(i32 channel, i32 column, u32* target) const {
    const bool is_there = channel < real_channels && is_inside(left + column, width);
    ptx::copy_part(target, 0, ptx::advance(start + column, channel, plane_bytes), is_there ? 16 : 0,
                   true);
  }

 private:
  const i32 left, width, plane_bytes, real_channels;
  const Float16* const start;
};

}  // namespace sgo
