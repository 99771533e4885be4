// How the tensor-core kernels cut up a 3x3 convolution, and where their weights lie.
//
// There are two kinds of image. With padding 1, as in StyleGAN2, rows must be whole vectors of 16
// bytes. With padding 0 or 2, as in StyleGAN3, they need only be whole words: 16-bit, of even
// width.
#pragma once

#include "common/tiling.h"
#include "modulated_conv2d/call.h"

namespace sgo {

constexpr int kTileThreads = 128, kTileWarps = kTileThreads / kWarpSize;
constexpr int kResidentTileBlocks = 2;  // on a multiprocessor; their registers allow no more
constexpr int kTileColumns = 32, kRowsPerWarp = 4;
constexpr int kTaps = 9;
constexpr int kOutputsPerWarp = 32;  // two tensor-core tiles of 16
constexpr int kStages = 2;           // one is used while the next arrives

// The input channels of one tensor-core product.
template <class T>
constexpr int kChunk = 32 / sizeof(T);

// Some rows of x in shared memory, with the columns to either side that the taps reach.
template <class T, bool kIsAligned>
struct Rows {
  static constexpr int kCopyBytes = kIsAligned ? 16 : 4;
  static constexpr int kCopyColumns = kCopyBytes / sizeof(T);
  static constexpr int kCopies = kTileColumns / kCopyColumns + (kIsAligned ? 2 : 1);
};

// A block of the convolution: each warp makes kOutputsPerWarp channels of kRowsPerWarp rows.
template <class T, int kBlockOutputs, bool kIsAligned>
struct ConvolutionTile : Rows<T, kIsAligned> {
  using Base = Rows<T, kIsAligned>;
  static constexpr int kWarpsAcross = kBlockOutputs / kOutputsPerWarp;
  static constexpr int kRows = kRowsPerWarp * kTileWarps / kWarpsAcross;
  static constexpr int kRowWords = round_up(Base::kCopies * Base::kCopyBytes / 4, 2);
  // An odd multiple of 8 words, so that the four channels of a load lie in different banks.
  static constexpr int kChannelWords = round_up((kRows + 2) * kRowWords - 8, 16) + 8;
  static constexpr int kFragments = kTaps * kBlockOutputs / 16;

  struct Stage {
    u32 x[kChunk<T>][kChannelWords];
    u32 fragments[kFragments][kWarpSize][4];
  };
  struct Shared {
    Stage stages[kStages];
    u32 results[kTileWarps][kIsAligned ? 1 : 16][kTileColumns / 2];  // on their way to y
  };
};

// Where a weight lies among one image's fragments: [output block, chunk, tap, 16 outputs, lane,
// register]. Lane 4g + t has outputs g and g + 8, and the chunk's inputs t, t + 4, and so on.
template <class T>
SGO_INLINE i64 fragment_index(i32 output, i32 input, i32 tap, i32 block, i32 padded_inputs) {
  constexpr i32 kPerWord = 4 / sizeof(T);
  const i64 stage = i64(output / block) * (padded_inputs / kChunk<T>)+input / kChunk<T>;
  const i64 fragment = (stage * kTaps + tap) * (block / 16) + output % block / 16;
  const i32 turn = input % kChunk<T> / 4, lane = output % 8 * 4 + input % 4;
  const i32 word = lane * 4 + turn / kPerWord * 2 + output % 16 / 8;
  return (fragment * kWarpSize * 4 + word) * kPerWord + turn % kPerWord;
}

}  // namespace sgo
