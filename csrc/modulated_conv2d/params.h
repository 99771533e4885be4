// What the launchers and the kernels of modulated_conv2d agree on.
#pragma once

#include "modulated_conv2d/strips.h"

namespace sgo {

constexpr int kTeamThreads = 256;  // the kernels over weights
constexpr int kPassThreads = 128, kPassWarps = kPassThreads / kWarpSize;
constexpr int kPixelsPerThread = 4;

// A warp of a pass that changes the layout takes 4 vectors of channels, of 32 pixels at a time.
constexpr int kChannelLanes = 4, kPixelLanes = kWarpSize / kChannelLanes;

template <class W>
struct PassParams {
  PassCall call;
  Activation<W> activation;
  i32 parts;
  i32 span;  // the pixels of a part
};

constexpr int kBlurTaps = 4, kBlurChannels = 4;

// Where a blur's first thread starts, so that all take whole vectors of the planar images.
SGO_INLINE i32 first_blurred_column(const BlurPassCall& call) {
  return call.is_to_pixels ? -modulo(-call.pad_x, kPixelsPerThread) : 0;
}

struct BlurPassParams {
  BlurPassCall call;
  Activation<float> activation;
  i32 channel_groups;   // of warps
  i32 columns, strips;  // of a warp's lanes along the pixels, which go on from warp to warp
  i32 strip_rows;
};

struct WeightGradientParams {
  WeightGradientCall call;
  i32 parts;
  i32 span;                                     // thin: the pixels of a part
  Divisor input_blocks, output_blocks, shares;  // 3x3: of the grid, from the fastest-running index
  Divisor columns;
  u32 tiles;  // of an image
};

// Each share of an image makes one part.
struct WarpgroupGradientParams {
  WeightGradientCall call;
  Divisor input_blocks, output_blocks;  // of the grid, from the fastest-running index
  StripShares shares;
};

constexpr int kThinChannels = 4;          // at most, on the thin side
constexpr int kThinGradientChannels = 8;  // of the wide side, for one warp

}  // namespace sgo
