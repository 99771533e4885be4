// How the tensor-core kernels cut up the gradient of 3x3 weights.
#pragma once

#include "modulated_conv2d/warpgroup_tiles.h"

namespace sgo {

// A block of the weight gradient: 32 x 32 channels, over tiles of 8 rows of 64 bytes. A warp has
// half of the input channels and half of the rows, and writes a part of its own.
template <class T, bool kIsAligned>
struct GradientTile : Rows<T, kIsAligned> {
  using Base = Rows<T, kIsAligned>;
  static constexpr int kChannels = 32, kHalves = 2, kRows = kHalves * kRowsPerWarp;
  static constexpr int kDyRowWords = 16, kColumns = kDyRowWords * 4 / sizeof(T);
  static constexpr int kCopies = kColumns / Base::kCopyColumns + (kIsAligned ? 2 : 1);
  static constexpr int kRowWords = round_up(kCopies * Base::kCopyBytes / 4, 4);
  // Odd multiples of 16 words, so that the two channels of a load lie in different banks.
  static constexpr int kChannelWords = round_up((kRows + 2) * kRowWords - 16, 32) + 16;
  static constexpr int kDyChannelWords = kRows * kDyRowWords + 16;

  struct Stage {
    u32 x[kChannels][kChannelWords];
    u32 dy[kChannels][kDyChannelWords];
  };
};

// A block of sm_90a's: one row of a strip of float16 images is a stage. A warpgroup multiplies for
// each horizontal tap, and one more copies.
struct GradientStrip {
  static constexpr int kChannels = 64, kColumns = kWarpgroupColumns, kStages = 11;
  static constexpr int kGroups = 3, kThreads = (kGroups + 1) * kGroupThreads;
  static constexpr int kCopyingRegisters = 56, kMultiplyingRegisters = 152;
  static constexpr int kCopyColumns = 8, kCopies = kColumns / kCopyColumns + 2;
  // An odd multiple of 4 words, so that the eight channels of a load lie in different banks.
  static constexpr int kRowWords = 4 * kCopies + 4;

  struct Stage {
    u32 dy[kChannels][kColumns / 2];  // a ptx::SwizzledMatrix
    u32 x[kChannels][kRowWords];
  };
  static_assert(sizeof(Stage) % 1024 == 0, "each matrix must be aligned");

  template <class Barrier>
  struct Shared {
    Stage stages[kStages];
    Barrier filled[kStages], emptied[kStages];
  };
};

}  // namespace sgo
