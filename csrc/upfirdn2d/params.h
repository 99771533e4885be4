// What the launch plan and the kernels of upfirdn2d agree on.
#pragma once

#include "common/tensors.h"

namespace sgo {

constexpr int kUpfirdn2dThreads = 128;

struct Upfirdn2dParams {
  Upfirdn2dCall call;
  float gain;
  // The tuned kernels split each plane into tiles. When upsampling by 2 with an odd padding these
  // start at -1, so that every tile meets the taps in the same order.
  i32 origin_x, origin_y;
  u32 tiles_x, tiles_y;
  i32 channels_last;
  u64 threads;  // that have work
};

SGO_INLINE Axis horizontal(const Upfirdn2dCall& call) { return {call.up_x, call.down_x, call.pad_x, call.filter.width}; }
SGO_INLINE Axis vertical(const Upfirdn2dCall& call) { return {call.up_y, call.down_y, call.pad_y, call.filter.height}; }

// How the 4x4 kernels reach memory.
enum Access {
  kStrided,      // one element at a time
  kPlanar,       // the same, where columns are neighbours
  kPacked,       // two 16-bit columns at a time, however the row is aligned
  kInterleaved,  // channels last, several channels at a time
};

constexpr int kWindowTaps = 4;

// One thread's outputs in the 4x4 kernels, and how many input rows it loads ahead of their use.
struct Window { int columns, rows, channels, ahead; };

constexpr Window window_for(Access access, int up, int down) {
  if (access == kInterleaved) return up > 1 ? Window{2, 8, 4, 3} : down > 1 ? Window{1, 8, 4, 4} : Window{2, 16, 4, 2};
  if (access == kPacked) return up > 1 ? Window{4, 16, 1, 10} : down > 1 ? Window{2, 8, 1, 8} : Window{4, 16, 1, 6};
  if (access == kStrided) return Window{2, 4, 1, 4};
  return up > 1 ? Window{4, 16, 1, 6} : down > 1 ? Window{2, 8, 1, 4} : Window{2, 16, 1, 6};
}

// One block's outputs in the separable kernels, whose threads each take a column of input.
constexpr int kSeparableTaps = 12;
template <int kUp, int kDown> struct SeparableTile {
  static constexpr int kGroup = kUp > 1 ? 4 : 2;  // neighbouring outputs of one thread
  static constexpr int kRows = kUp > 1 ? 32 : 16;
  static constexpr int kColumns = ((kUpfirdn2dThreads * kUp - kSeparableTaps) / kDown + 1) / kGroup * kGroup;
  static constexpr int kSharedBytes = kRows * kUpfirdn2dThreads * sizeof(float);
};

}  // namespace sgo
