// What the launcher and the kernels of bias_act agree on.
#pragma once

#include "bias_act/call.h"
#include "common/tiling.h"

namespace sgo {

constexpr int kBiasActThreads = 256;
constexpr int kBiasActVectorBytes = 16;
constexpr int kBiasActSumRounds = 4;  // vectors that a thread of the summing kernel handles

template <class W>
struct BiasActParams {
  u64 x, bias, kept, y, sums;
  u64 count, channels, step;
  Activation<W> activation;
  i32 bias_is_wide;
  i32 is_aligned;  // x, kept and y, for whole vectors

  // For the summing kernel. A segment is consecutive elements of one channel, or else, with
  // channels last, all elements. Blocks do not straddle segments.
  u32 busy_threads;
  Divisor blocks_per_segment, segments_per_image;
  u64 segment;
  u64 sum_count;  // for each channel
};

}  // namespace sgo
