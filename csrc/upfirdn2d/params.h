// What the launcher and the kernels of upfirdn2d agree on.
#pragma once

#include "common/tiling.h"
#include "upfirdn2d/call.h"

namespace sgo {

constexpr int kUpfirdn2dThreads = 128;

struct Upfirdn2dParams {
  Upfirdn2dCall call;
  float gain;
  // The tuned kernels split each plane into tiles. When upsampling by 2 with an odd padding these
  // start at -1, so that every tile meets the taps in the same order.
  i32 origin_x, origin_y;
  i32 tile_height;
  Tiling tiling;
  u32 busy_threads;  // of each block of the 4x4 kernels
};

SGO_INLINE Axis horizontal(const Upfirdn2dCall& call) {
  return {call.up_x, call.down_x, call.pad_x, call.filter.width};
}
SGO_INLINE Axis vertical(const Upfirdn2dCall& call) {
  return {call.up_y, call.down_y, call.pad_y, call.filter.height};
}

// How the 4x4 kernels reach memory.
enum Access {
  kStrided,      // one element at a time
  kPlanar,       // the same, where columns are neighbours
  kPacked,       // two 16-bit columns at a time, however the row is aligned
  kStaged,       // the same, with the result passing through shared memory
  kInterleaved,  // channels last, several channels at a time
};

constexpr int kWindowTaps = 4;
constexpr int kMaxStagingThreads = 384, kStagingVectorBytes = 16;

// A thread of the 4x4 kernels has `columns` x `channels` outputs in each row. It loads `batch`
// input rows ahead of their use, and goes through at most `max_batches` of them.
struct Window {
  int columns, channels, batch, max_batches;
};

constexpr Window window_for(Access access, int up, int down) {
  if (access == kInterleaved)
    return up > 1 ? Window{2, 4, 3, 2} : down > 1 ? Window{1, 4, 4, 5} : Window{2, 4, 3, 4};
  if (access == kPacked)
    return up > 1 ? Window{4, 1, 4, 5} : down > 1 ? Window{2, 1, 6, 6} : Window{4, 1, 5, 7};
  if (access == kStaged) return up > 1 ? Window{6, 1, 4, 4} : Window{6, 1, 4, 6};
  if (access == kPlanar)
    return up > 1 ? Window{2, 1, 5, 1} : down > 1 ? Window{2, 1, 2, 5} : Window{2, 1, 4, 4};
  return Window{2, 1, 2, 10};
}

// The outputs that a batch's last rows begin and the next batch finishes.
constexpr int open_rows(int down) { return (kWindowTaps - 1) / down; }

// One block's outputs in the separable kernels, whose threads each take a column of input.
constexpr int kSeparableTaps = 12;
template <int kUp, int kDown>
struct SeparableTile {
  static constexpr int kGroup = kUp > 1 ? 4 : 2;  // neighbouring outputs of one thread
  static constexpr int kRows = kUp > 1 ? 32 : 16;
  static constexpr int kColumns =
      ((kUpfirdn2dThreads * kUp - kSeparableTaps) / kDown + 1) / kGroup * kGroup;
  static constexpr int kSharedBytes = kRows * kUpfirdn2dThreads * sizeof(float);
};

}  // namespace sgo
