// float32 convolutions on tensor cores, at float32's accuracy: their calls and their tiles.
//
// Images are dense and channels-last, and have a multiple of 4 channels.
#pragma once

#include "common/tiling.h"

namespace sgo {

// Pixel p of the second images meets, with tap k, sample p * down + k - pad of the first, which
// have up - 1 zeros after each sample. `up` or `down` is 1.
struct SplitSizes {
  i32 images;
  i32 height, width, channels;
  i32 second_height, second_width, second_channels;
  i32 taps_y, taps_x, up, down, pad_y, pad_x;
  SGO_FIELDS(images, height, width, channels, second_height, second_width, second_channels, taps_y,
             taps_x, up, down, pad_y, pad_x)
};

// Weights are [second_channels, taps_y, taps_x, channels]. A convolution makes the second images
// from the first and the weights. Its weights' gradient comes from both images, and needs up = 1.
struct SplitCall {
  Target target;
  u64 first, other, result;
  u64 parts;  // room for sgo_split_product_parts results; 0 if that is 1
  SplitSizes sizes;
  i32 is_weight_gradient;
  SGO_FIELDS(target, first, other, result, parts, sizes, is_weight_gradient)
};

constexpr int kSplitThreads = 256, kSplitStages = 3;
constexpr int kSplitSide = 128;     // of a block's square of results
constexpr int kSplitDepth = 32;     // terms of each sum in a stage
constexpr int kMostSplitTaps = 15;  // along an axis

struct SplitStage {
  u32 left[kSplitSide * kSplitDepth], right[kSplitSide * kSplitDepth];
};
struct SplitShared {
  SplitStage stages[kSplitStages];
};

struct SplitParams {
  SplitCall call;
  Divisor across, along, parts;  // of the grid, from the fastest-running index; then phases or taps
  Divisor columns, rows;         // of the second images, in one phase of `up`
  i32 pixels;                    // in all of those
  i32 result_size;
};

}  // namespace sgo
