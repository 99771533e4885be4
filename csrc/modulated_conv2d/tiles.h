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

// One is used while the next arrives, where copies can do that.
SGO_INLINE constexpr int stages_for(bool is_async) { return is_async ? 2 : 1; }

// The input channels of one tensor-core product.
template <class T>
constexpr int kChunk = 32 / sizeof(T);

// Some rows of x in shared memory, with the columns to either side that the taps reach. They are
// copied as vectors or as words.
template <class T, bool kIsAligned, bool kAsVectors = kIsAligned>
struct Rows {
  static constexpr int kCopyBytes = kAsVectors ? 16 : 4;
  static constexpr int kCopyColumns = kCopyBytes / sizeof(T);
  static constexpr int kCopies = kTileColumns / kCopyColumns + (kIsAligned ? 2 : 1);

  // How many columns before a tile's first one the copy starts.
  static SGO_INLINE i32 margin(i32 padding) { return kIsAligned ? kCopyColumns : padding; }
};

// The weights of one chunk of inputs, for this many outputs.
template <int kOutputs>
using Fragments = u32[kTaps * kOutputs / 16][kWarpSize][4];

// A block of the convolution: each warp makes kOutputsPerWarp channels of kRowsPerWarp rows.
//
// Turing has 64 KiB of shared memory and no asynchronous copies. There two blocks of one stage take
// turns, and only the narrow margins of word copies let both fit.
template <class T, int kBlockOutputs, bool kIsAligned, bool kIsAsync>
struct ConvolutionTile : Rows<T, kIsAligned, kIsAligned && kIsAsync> {
  using Base = Rows<T, kIsAligned, kIsAligned && kIsAsync>;
  static constexpr int kWarpsAcross = kBlockOutputs / kOutputsPerWarp;
  static constexpr int kRows = kRowsPerWarp * kTileWarps / kWarpsAcross;
  static constexpr int kRowWords = round_up(Base::kCopies * Base::kCopyBytes / 4, 2);
  // An odd multiple of 8 words, so that the four channels of a load lie in different banks.
  static constexpr int kInputRows = kRows + 2,
                       kChannelWords = round_up(kInputRows * kRowWords - 8, 16) + 8, kSkewWords = 0;
  static constexpr int kParts = 3;  // of the copies, one for each tap of the first row
  static constexpr bool kHasNoise = kIsAligned;
  static constexpr int kUp = 1, kNoiseRows = kHasNoise ? kRows : 1, kNoiseColumns = kTileColumns;

  struct Stage {
    u32 x[kChunk<T>][kChannelWords];
    Fragments<kBlockOutputs> fragments;
    float noise[kNoiseRows][kNoiseColumns];
  };
  struct Shared {
    Stage stages[stages_for(kIsAsync)];
    u32 results[kTileWarps][kIsAligned ? 1 : 8][kTileColumns / 2];  // on their way to y
  };
};

// A step of the upsampling convolution. A warp makes 16 channels from kRows x kWarpColumns of x.
template <class T, bool kIsAsync>
struct UpsamplingTile {
  static constexpr int kOutputs = 32, kRows = 2, kWarpColumns = 28, kColumns = 2 * kWarpColumns;
  static constexpr int kRun = 8;  // neighbouring results of a lane
  static constexpr int kInputRows = kRows + 1, kCopyBytes = 16,
                       kCopyColumns = kCopyBytes / sizeof(T);
  static constexpr int kCopies = 1 + divide_up(kWarpColumns + kTileColumns, kCopyColumns);
  static constexpr int kRowWords = 4 * kCopies;
  // With these, the four channels and the runs of a load lie in different banks.
  static constexpr int kSkewWords = sizeof(T) == 2 ? 4 : 0,
                       kChannelWords = kInputRows * kRowWords + 4;
  static constexpr int kParts = kInputRows;  // of the copies
  static constexpr bool kHasNoise = true;
  static constexpr int kUp = 2, kNoiseRows = kUp * kRows, kNoiseColumns = kUp * kColumns;

  struct Stage {
    u32 x[kChunk<T>][kChannelWords];
    Fragments<kOutputs> fragments;
    float noise[kNoiseRows][kNoiseColumns];
  };
  struct Shared {
    Stage stages[kIsAsync ? 3 : 1];  // a chunk's products take less time than its copies
    // The sums that a step leaves unfinished: by row, channel, run and part of it, and thread.
    u32 open[3][2][2][kRun / kCopyColumns][kTileThreads][4];
    float taps[4][4], column_taps[4];
  };
};

// One image's weights are [output block, chunk, tap], and then [16 outputs, lane, register]. This
// is the place within a tap. Lane 4g + t has outputs g and g + 8, and the inputs t, t + 4, and so
// on.
template <class T>
SGO_INLINE i32 place_in_fragments(u32 output, u32 input) {
  constexpr u32 kPerWord = 4 / sizeof(T);
  const u32 turn = input / 4, lane = output % 8 * 4 + input % 4;
  const u32 word = lane * 4 + turn / kPerWord * 2 + output % 16 / 8;
  return (output / 16 * kWarpSize * 4 + word) * kPerWord + turn % kPerWord;
}

}  // namespace sgo
