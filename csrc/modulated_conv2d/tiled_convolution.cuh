// A 3x3 convolution of planar images on tensor cores (sm_75 and up), with weights for each image
// and the epilogue in its stores. It needs no channels-last copy, and takes any channel counts.
//
// A block walks through tiles, and within a tile through chunks of input channels. From sm_80 the
// next chunk, even of the next tile, arrives in shared memory while this one is multiplied.
//
// The weights are the left operand and pixels the right. We are free to number the pixels: product
// j takes column 4g + j from lane group g. So a lane reads six neighbouring columns for all twelve
// products of a row and its three horizontal taps, and ends up with eight neighbouring results.
#pragma once

#include "modulated_conv2d/pass.h"
#include "modulated_conv2d/tile_products.cuh"

namespace sgo {

template <class T, int kBlockOutputs, bool kIsAligned>
class TiledConvolution {
  using G = ConvolutionTile<T, kBlockOutputs, kIsAligned, kHasAsyncCopies>;
  static constexpr int kProducts = 4;     // along a row
  static constexpr int kColumnsRead = 6;  // by a lane
  static constexpr int kColumnsMade = 8;

  struct Tile {
    i32 image, block, top, left;
  };

 public:
  SGO_INLINE explicit TiledConvolution(const TiledConvolutionParams& params)
      : p(params),
        sizes(params.call.sizes),
        shared(ptx::shared_memory<typename G::Shared>()),
        warp(warp_index()),
        chunks(divide_up(sizes.inputs, kChunk<T>)) {}

  SGO_INLINE void run() {
    u32 coming_index = blockIdx.x;  // these three say what is fetched next
    Tile coming = locate(coming_index);
    i32 coming_chunk = 0;
    const auto fetch_next = [&](typename G::Stage& stage) {
      if (coming_index >= p.tiles) return;
      fetch(stage, coming, coming_chunk);
      if (++coming_chunk < chunks) return;
      coming_chunk = 0, coming_index += gridDim.x;
      coming = locate(coming_index);
    };
    Pipeline pipeline(shared.stages, fetch_next);
    SGO_NO_UNROLL
    for (u32 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
      Sums sums = {};
      SGO_NO_UNROLL
      for (i32 chunk = 0; chunk < chunks; chunk++) multiply(sums, pipeline.next(fetch_next));
      finish(sums, locate(index));
    }
  }

 private:
  using Sums = float[kRowsPerWarp][2][kProducts][4];

  SGO_INLINE Tile locate(u32 index) const {
    Tile tile;
    tile.block = peel(index, p.output_blocks);
    tile.left = peel(index, p.columns) * kTileColumns;
    tile.top = peel(index, p.rows) * G::kRows;
    tile.image = index;
    return tile;
  }

  SGO_INLINE void fetch(typename G::Stage& stage, const Tile tile, i32 chunk) const {
    const i32 channel = chunk * kChunk<T>;
    const T* const x = reinterpret_cast<const T*>(p.call.x) +
                       (i64(tile.image) * sizes.inputs + channel) * sizes.height * sizes.width;
    copy_inputs<G>(stage.x, Planes<T>{x, sizes.inputs - channel, sizes.height, sizes.width},
                   tile.top, tile.left, sizes.padding);
    copy_fragments(
        stage.fragments,
        reinterpret_cast<const T*>(p.call.fragments) + tile.image * p.call.fragments_image_stride,
        tile.block * chunks + chunk);
  }

  SGO_INLINE void multiply(Sums& sums, const typename G::Stage& stage) const {
    // A vector's margin is skipped. A word's is read, and holds one column more than is needed.
    constexpr int kSkipped = G::kCopyBytes == 16 ? 4 : 0, kFirst = kSkipped ? -1 : kIsAligned;
    const u32* const first = stage.x[lane_t()] +
                             warp / G::kWarpsAcross * kRowsPerWarp * G::kRowWords + kSkipped +
                             i32(sizeof(T)) * lane_g();
    u32 weights[kTaps][2][4];
    SGO_FOR_INPUT_ROWS(row) {
      SGO_UNROLL
      for (int i = 0; i < 6 && row < 3; i++) {  // each row of taps, when it is first needed
        const int tap = 3 * row + i / 2;
        read_fragment(
            weights[tap][i % 2],
            stage.fragments[(tap * G::kWarpsAcross + warp % G::kWarpsAcross) * 2 + i % 2]);
      }
      u32 columns[kColumnsRead][2];
      read_columns<T, G::kChannelWords, kFirst>(columns, first + row * G::kRowWords);
      SGO_UNROLL
      for (int i = 0; i < kTaps * 2 * kProducts; i++) {
        const int across = i / (6 * kProducts), down = 2 - i / (2 * kProducts) % 3;
        const int half = i / kProducts % 2, j = i % kProducts;
        if (is_inside(row - down, kRowsPerWarp))
          add_product<T>(sums[row - down][half][j], weights[3 * down + across][half],
                         columns[j + across]);
      }
    }
    SGO_END_FOR
  }

  SGO_INLINE void finish(const Sums& sums, const Tile& tile) const {
    const Epilogue& epilogue = p.call.epilogue;
    const i32 height = sizes.height + 2 * sizes.padding - 2,
              width = sizes.width + 2 * sizes.padding - 2;
    const i32 first_channel = tile.block * kBlockOutputs + warp % G::kWarpsAcross * kOutputsPerWarp;
    const i32 top = tile.top + warp / G::kWarpsAcross * kRowsPerWarp,
              column = tile.left + kColumnsMade * lane_t();
    T* const y = reinterpret_cast<T*>(p.call.y) +
                 (i64(tile.image) * sizes.outputs + first_channel) * height * width;
    const i32 real = sizes.outputs - first_channel, plane_bytes = height * width * sizeof(T);

    const float gain = p.rectifier.gain,
                noise_gain = gain * value_or<float>(epilogue.noise_gain, 0, 1);
    float biases[4];
    SGO_UNROLL
    for (int k = 0; k < 4; k++)
      biases[k] = gain * load_if(epilogue.bias && 8 * k + lane_g() < real,
                                 reinterpret_cast<const float*>(epilogue.bias) + first_channel +
                                     8 * k + lane_g());
    Vector<float, 4> noise[kRowsPerWarp][2] = {};
    SGO_UNROLL
    for (int i = 0; i < 2 * kRowsPerWarp && kIsAligned; i++) {
      const float* const at =
          noise_of<float>(epilogue, tile.image) + (top + i / 2) * width + column + i % 2 * 4;
      noise[i / 2][i % 2] =
          load_if(epilogue.noise && top + i / 2 < height && column + i % 2 * 4 < width,
                  reinterpret_cast<const Vector<float, 4>*>(at));
    }

    SGO_UNROLL
    for (int i = 0; i < 4 * kRowsPerWarp; i++) {
      const int row = i / 4, k = i % 4;  // channels 8k and up
      float v[kColumnsMade];
      SGO_UNROLL
      for (int j = 0; j < kColumnsMade; j++)
        v[j] = sums[row][k / 2][j % kProducts][k % 2 * 2 + j / kProducts];
      if (p.has_epilogue) {
        SGO_UNROLL
        for (int j = 0; j < kColumnsMade; j++)
          v[j] = rectify(p.rectifier,
                         v[j] * gain + (noise[row][j / 4].at[j % 4] * noise_gain + biases[k]));
      }
      T* const line = y + (top + row) * width;
      if constexpr (kIsAligned) {
        store_run(ptx::advance(line + column, 8 * k + lane_g(), plane_bytes),
                  8 * k + lane_g() < real && top + row < height ? width - column : 0, v);
      } else {
        // Rows start on any word. By way of shared memory, a store still covers whole rows.
        auto& results = shared.results[warp];
        *reinterpret_cast<Vector<T, kColumnsMade>*>(&results[lane_g()][4 * lane_t()]) =
            narrow_all<T>(v);
        __syncwarp();
        const i32 pair = lane() % 16, channel = 8 * k + lane() / 16;
        const i32 count = top + row < height && tile.left + 2 * pair < width ? real - channel : 0;
        T* const to = ptx::advance(line + tile.left + 2 * pair, channel, plane_bytes);
        SGO_UNROLL
        for (int c = 0; c < 8; c += 2)
          store_if(c < count, reinterpret_cast<u32*>(ptx::advance(to, c, plane_bytes)),
                   results[c + lane() / 16][pair]);
        __syncwarp();
      }
    }
  }

  const TiledConvolutionParams& p;
  const ConvolutionSizes& sizes;
  typename G::Shared& shared;
  const i32 warp, chunks;
};

}  // namespace sgo
