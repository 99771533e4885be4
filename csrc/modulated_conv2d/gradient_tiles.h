// How the tensor-core kernel cuts up the gradient of 3x3 weights.
#pragma once

#include "modulated_conv2d/tiles.h"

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

}  // namespace sgo
