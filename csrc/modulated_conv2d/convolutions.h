// The calls of our own convolutions, which run on GPUs only, and their kernels' parameters.
#pragma once

#include "modulated_conv2d/params.h"

namespace sgo {

// A 3x3 convolution on tensor cores. tiles.h says which sizes it takes; it declines the others,
// and all activations but linear and lrelu with 0 < alpha <= 1.
struct TiledConvolutionCall {
  Target target;
  u64 x, fragments, y;
  Epilogue epilogue;
  i64 fragments_image_stride;  // in elements
  ConvolutionSizes sizes;
  i32 fragment_block;
  i32 result_pitch;  // from row to row of y, in elements; with padding 1, its width
  SGO_FIELDS(target, x, fragments, y, epilogue, fragments_image_stride, sizes, fragment_block,
             result_pitch)
};

struct TiledConvolutionParams {
  TiledConvolutionCall call;
  Activation<float> activation;
  i32 has_epilogue;
  Divisor output_blocks, columns, rows;  // in tiles, from the fastest-running index
  u32 tiles;
};

// The same with padding 1 on an image that is upsampled by 2: a transposed convolution, and a 4x4
// filter. The fragments are for blocks of 32 outputs. It declines what the tiles would, and
// bfloat16.
struct UpsamplingConvolutionCall {
  Target target;
  u64 x, fragments, y;
  Filter filter;
  Epilogue epilogue;
  i64 fragments_image_stride;
  ConvolutionSizes sizes;
  SGO_FIELDS(target, x, fragments, y, filter, epilogue, fragments_image_stride, sizes)
};

struct UpsamplingConvolutionParams {
  UpsamplingConvolutionCall call;
  Activation<float> activation;
  Divisor output_blocks, columns;  // of the grid, from the fastest-running index
  Divisor image_steps;
  u32 steps, block_steps;  // down all images, and a block's share of them
  i32 skips_separable;     // as the warpgroups take such a filter
};

struct WarpgroupUpsamplingParams {
  UpsamplingConvolutionCall call;
  Activation<float> activation;
  Divisor output_blocks;
  StripShares shares;
};

// A 1x1 convolution with few channels on one side, as to and from RGB, and no demodulation.
struct ThinConvolutionCall {
  Target target;
  u64 x, y;
  Modulation modulation;
  Epilogue epilogue;
  i32 images, pixels;  // `pixels` is a multiple of 4
  i32 is_transposed;   // x has the weight's output channels, as for a gradient
  SGO_FIELDS(target, x, y, modulation, epilogue, images, pixels, is_transposed)
};

constexpr int kThinThreads = 256;

struct ThinParams {
  ThinConvolutionCall call;
  Activation<float> activation;
  // A block's threads are this many along the pixels. The others share out the wide side.
  i32 pixel_threads;
  i32 blocks_per_image;
};

// A whole demodulated 3x3 layer of float32 images, which may upsample by 2. It declines images of
// over kSmallPixels, and those that are not whole vectors.
struct SmallConvolutionCall {
  Target target;
  u64 x, y;
  u64 bare_result;  // y before the epilogue; may be 0
  Modulation modulation;
  Filter filter;
  Epilogue epilogue;
  i32 height, width, result_height, result_width;
  i32 up;
  i32 pad_x, pad_y;  // of the filter, on the whole result of a transposed convolution
  i32 reverses_taps;
  SGO_FIELDS(target, x, y, bare_result, modulation, filter, epilogue, height, width, result_height,
             result_width, up, pad_x, pad_y, reverses_taps)
};

// What a block has, and how many inputs' weights at a time.
constexpr int kSmallOutputs = 2, kSmallPixels = kWarpSize * kPixelsPerThread;
constexpr int kSmallChunk = kTeamThreads, kSmallWeightPitch = round_up(kTaps, 4);

struct SmallShared {
  float team[kTeamThreads];
  float coefficients[kSmallOutputs][kWarpSize];
  union {  // in the order of their use
    float squares[kSmallOutputs * kSmallChunk * kSmallWeightPitch];
    float weights[kSmallOutputs][kSmallChunk][kSmallWeightPitch];
    float products[kSmallOutputs][kTaps][kSmallPixels];
  };
};

struct SmallConvolutionParams {
  SmallConvolutionCall call;
  Activation<float> activation;
  i32 output_blocks;
};

}  // namespace sgo
