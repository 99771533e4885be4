// What the launcher and the kernels of filtered_lrelu agree on.
#pragma once

#include "common/tiling.h"
#include "filtered_lrelu/activation.h"

namespace sgo {

constexpr int kLreluThreads = 128, kLreluWarps = kLreluThreads / kWarpSize;
// The tuned kernels' filters have this many taps times their factor.
constexpr int kTapsPerPhase = 6;

struct FilteredLreluParams {
  FilteredLreluCall call;
  float gain_before, slope, clamp;
  float bend;                   // (1 - slope) / (1 + slope)
  i32 tile_width, tile_height;  // in outputs
  Tiling tiling;
  i32 buffer_size;  // general kernel: elements in each of its two buffers
};

SGO_INLINE Axis upsampling(const FilteredLreluCall& call, i32 pad, i32 taps) {
  return {call.up, 1, pad, taps};
}
SGO_INLINE Axis downsampling(const FilteredLreluCall& call, i32 taps) {
  return {1, call.down, 0, taps};
}

// The general kernel's tile along one axis. It also covers the samples that the down filter skips,
// and up to a word more to the right, so that it can write whole words of the signs.
struct GeneralExtent {
  i64 inputs, samples;

  SGO_INLINE GeneralExtent(const FilteredLreluCall& call, i64 outputs, i32 up_taps, i32 down_taps,
                           bool is_horizontal) {
    samples = (outputs - 1) * call.down + max(down_taps, call.down);
    if (is_horizontal && call.sign_mode == kWriteSigns) samples += kSamplesPerWord - 1;
    inputs = divide_up<i64>(samples + up_taps - 1, call.up);
  }
};

constexpr int kPointwiseWidth = 32, kPointwiseHeight = 32;

// The factors and filters that have tuned kernels: StyleGAN3's, and those of their gradients.
// MACRO(name, up, whether the up filter is two-dimensional, down, the same for the down filter)
#define SGO_FORWARD_SHAPES(MACRO)         \
  MACRO(up2_down2, 2, false, 2, false)    \
  MACRO(up4_down2, 4, false, 2, false)    \
  MACRO(up2_down2full, 2, false, 2, true) \
  MACRO(up4_down2full, 4, false, 2, true)
#define SGO_BACKWARD_SHAPES(MACRO)     \
  MACRO(up2_down2, 2, false, 2, false) \
  SGO_BACKWARD_ONLY_SHAPES(MACRO)
#define SGO_BACKWARD_ONLY_SHAPES(MACRO)   \
  MACRO(up2_down4, 2, false, 4, false)    \
  MACRO(up2full_down2, 2, true, 2, false) \
  MACRO(up2full_down4, 2, true, 4, false)

template <int kUpFactor, bool kIsUpFull, int kDownFactor, bool kIsDownFull>
struct Shape {
  static constexpr int kUp = kUpFactor, kDown = kDownFactor;
  static constexpr bool kUpFull = kIsUpFull, kDownFull = kIsDownFull;
  static constexpr int kUpTaps = kTapsPerPhase * kUp, kDownTaps = kTapsPerPhase * kDown;
};

// A block of the streaming kernels: each thread has a row of samples, and takes it in steps of one
// sign word. The sizes are the largest that fit every GPU's shared memory.
template <class S>
struct StreamingTile : S {
  static constexpr int kSteps = S::kDownFull    ? 5
                                : S::kDown == 4 ? 8
                                : S::kUpFull    ? 6
                                : S::kUp == 4   ? 9
                                                : 7;
  static constexpr int kWidth = (kSteps * kSamplesPerWord - S::kDownTaps + S::kDown) /
                                kSamplesPerWord * kSamplesPerWord / S::kDown;
  static constexpr int kHeight = S::kDownFull ? 56 : S::kDown == 4 ? 27 : 58;

  static constexpr int kBlocks = S::kUpFull ? 3 : S::kDownFull || S::kDown == 4 ? 4 : 5;

  // Floats that a step consumes, reads and leaves.
  static constexpr int kAdvance = kSamplesPerWord / S::kUp;
  static constexpr int kReads = round_up(kAdvance + kTapsPerPhase + 1, 4);
  static constexpr int kWrites = S::kDownFull ? kSamplesPerWord : kSamplesPerWord / S::kDown;

  // A row's results overwrite its inputs, which therefore start this far to the right.
  static constexpr int kLead = S::kUpFull ? 0 : max(0, (kSteps - 1) * (kWrites - kAdvance));
  static constexpr int kInColumns = (kSteps - 1) * kAdvance + kReads;
  // An odd number of 16-byte vectors, so that neighbouring rows lie in different banks.
  static constexpr int kPitch = max(S::kUpFull ? 0 : kLead + kInColumns, kSteps* kWrites) | 4;
  // The input of a full up filter is shared between rows, and has an array of its own.
  static constexpr int kInRows = kLreluThreads / S::kUp + kTapsPerPhase, kInPitch = kInColumns | 4;

  struct Shared {
    float rows[kLreluThreads][kPitch];
    float input[S::kUpFull ? kInRows : 1][kInPitch];
    float up_taps[S::kUpFull ? S::kUpTaps : 1][S::kUpTaps];
    float second_up_taps[1][S::kUpTaps];  // without the gain
    float down_taps[S::kDownFull ? S::kDownTaps : 1][S::kDownTaps];
  };
};

// A block of the tensor-core kernels: bands of squares of 16 x 16 samples.
template <class S, SignMode kMode>
struct MatrixTile : S {
  // A row of input must fit a warp, two columns to a lane, and a row of output too.
  static constexpr int kBands = 8, kSquares = S::kUp == 4 && !S::kDownFull ? 9 : 7;
  // Whole groups of eight outputs, and so whole words of signs, unless a part of one more is worth
  // it.
  static constexpr int kWidth = S::kDown == 4 ? 22
                                : kMode == kNoSigns && S::kUp == 2 && !S::kDownFull
                                    ? 50
                                    : 8 * (kSquares - 1);
  static constexpr int kHeight = (16 * kBands - S::kDownTaps + S::kDown) / max(S::kUp, S::kDown) *
                                 max(S::kUp, S::kDown) / S::kDown;
  static constexpr int kBlocks = S::kUpFull || S::kDownFull || S::kDown == 4 ? 4 : 5;
  static constexpr int kInRows = (kBands - 1) * 16 / S::kUp + 16;
  static constexpr int kInColumns = (kSquares - 1) / (S::kUp / 2) * 8 + 16;

  // Pitches count pairs of values: an odd number of 16-byte vectors again.
  static constexpr int kInPitch = round_up(kInColumns, 16) / 2 | 4;
  static constexpr int kMiddlePitch = (S::kDownFull ? 8 * kSquares : round_up(kWidth, 16) / 2) | 4;
  // Rows are dealt out among parts, so that those which one access takes are neighbours. A full
  // filter's last outputs, which are thrown away, read three rows past the samples, and with six
  // the even parts lie in different banks.
  static constexpr int kParts = S::kDownFull ? 4 : 2;
  static constexpr int kMiddleRows = kBands * 16 / kParts + (S::kDownFull ? 6 : 0);
  // The zeros before a filter's taps, and its length with those and the ones after.
  static constexpr int kMargin = S::kDown == 4 ? 64 : 40, kPaddedTaps = 128;

  struct Taps {
    u16 up[S::kUpFull ? S::kUpTaps : 1][kPaddedTaps];
    u16 down[S::kDownFull ? S::kDownTaps : 1][kPaddedTaps];
    float corrections[2];
  };
  struct Shared {
    u32 input[kInRows][kInPitch];
    union {
      u32 middle[kParts][kMiddleRows][kMiddlePitch];
      Taps taps;
    };
  };
};

}  // namespace sgo
