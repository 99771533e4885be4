// How sm_90a's kernel cuts up a 3x3 convolution, and where its weights lie. It takes the float16
// and float32 images that tiles.h does.
#pragma once

#include "modulated_conv2d/tiles.h"

namespace sgo {

constexpr int kGroupWarps = 4, kGroupThreads = kGroupWarps * kWarpSize, kWarpgroupColumns = 64;

// MACRO(type, suffix, kind of image, is aligned, outputs of a block) for each kernel. The blocks
// between the powers of two are for StyleGAN3's channel counts.
#define SGO_FOR_WARPGROUP_TILES(MACRO)    \
  MACRO(Float16, f16, even, false, 32)    \
  MACRO(Float16, f16, even, false, 56)    \
  MACRO(Float16, f16, even, false, 64)    \
  MACRO(Float16, f16, even, false, 88)    \
  MACRO(Float16, f16, even, false, 104)   \
  MACRO(Float16, f16, even, false, 128)   \
  MACRO(Float16, f16, aligned, true, 32)  \
  MACRO(Float16, f16, aligned, true, 64)  \
  MACRO(Float16, f16, aligned, true, 128) \
  MACRO(float, f32, aligned, true, 32)    \
  MACRO(float, f32, aligned, true, 64)    \
  MACRO(float, f32, aligned, true, 128)

// Some warpgroups multiply, each its own rows of a tile, and one more copies for them.
template <class T, int kBlockOutputs>
struct WarpgroupTile {
  static constexpr int kOutputs = kBlockOutputs;
  // A thread's sums must leave it 50 registers: 24 for two rows' operands, and the first 24, which
  // products can't use.
  static constexpr int kGroups = kOutputs == 64 ? 3 : 2, kThreads = (kGroups + 1) * kGroupThreads;
  static constexpr int kCopyingRegisters = kGroups == 2 ? 40 : 32,
                       kMultiplyingRegisters = kGroups == 2 ? 232 : 160;
  static constexpr int kGroupRows = min(6, (kMultiplyingRegisters - 50) / (kOutputs / 2));
  static constexpr int kRows = kGroups * kGroupRows, kInputRows = kRows + 2;
  // A row is copied in the vectors that it lies in, so it may start anywhere in the first.
  static constexpr int kCopyColumns = 16 / sizeof(T),
                       kCopies = kWarpgroupColumns / kCopyColumns + 2;
  // An odd multiple of 8 words, so that the four channels of a load lie in different banks.
  static constexpr int kRowWords = 4 * kCopies,
                       kChannelWords = round_up(kInputRows * kRowWords - 8, 16) + 8;

  struct Stage {
    u32 weights[kTaps][kOutputs * 8];
    u32 x[kChunk<T>][kChannelWords];
  };
  // Eight channels of 16-bit results on their way to y. The spare words keep the banks apart.
  using Results = u32[sizeof(T) == 2 ? kGroupRows : 1][8][kWarpgroupColumns / 2 + 4];

  static constexpr int kRoom = 226 * 1024 - 2 * kGroups * sizeof(Results);
  static constexpr int kStages = min<int>(4, kRoom / sizeof(Stage));

  template <class Barrier>
  struct Shared {
    Stage stages[kStages];
    Results results[kGroups][2];
    Barrier filled[kStages], emptied[kStages];
  };
};

// A block of the upsampling convolution, in float16. A stage is one row of a warpgroup's columns,
// for some of the inputs.
struct UpsamplingStrip {
  static constexpr int kOutputs = 32, kGroups = 2, kThreads = kGroups * kGroupThreads, kStages = 3;
  static constexpr int kChunks = 4, kChannels = kChunks * kChunk<Float16>, kMostInputs = 128;
  // As for a WarpgroupTile, an odd multiple of 8 words.
  static constexpr int kCopyColumns = 8, kRowWords = (kWarpgroupColumns + 2 * kCopyColumns) / 2;

  struct Stage {
    u32 x[kChannels][kRowWords];
    float noise[2][2 * kWarpgroupColumns];
  };

  template <class Barrier>
  struct Shared {
    u32 weights[kMostInputs / kChunk<Float16>][kTaps][2 * kOutputs * 8];
    Stage stages[kGroups][kStages];
    float down[4], biases[kOutputs], noise_gain;
    Barrier turns[kGroups];
  };
};

// Like place_in_fragments, for a ptx::SharedMatrix. Word t of each half of the depth has that
// half's input t and, in 16 bits, t + 4.
template <class T>
SGO_INLINE i32 place_in_matrix(u32 output, u32 input) {
  constexpr u32 kPerWord = 4 / sizeof(T), kHalf = kChunk<T> / 2;
  const u32 vector = (output / 8 * 2 + input / kHalf) * 8 + output % 8;
  return (vector * 4 + input % 4) * kPerWord + input % kHalf / 4;
}

}  // namespace sgo
