// A 3x3 convolution of planar images on tensor cores (sm_80 and up), with weights for each image
// and the epilogue in its stores. It needs no channels-last copy, and takes any channel counts.
//
// A block walks through tiles, and within a tile through chunks of input channels. The next chunk,
// even of the next tile, arrives in shared memory while this one is multiplied.
//
// The weights are the left operand and pixels the right. We are free to number the pixels: product
// j takes column 4g + j from lane group g. So a lane reads six neighbouring columns for all twelve
// products of a row and its three horizontal taps, and ends up with eight neighbouring results.
#pragma once

#include "modulated_conv2d/convolutions.h"
#include "modulated_conv2d/pass.h"
#include "modulated_conv2d/tile_copies.cuh"

namespace sgo {

template <class T, int kBlockOutputs, bool kIsAligned>
class TiledConvolution {
  using G = ConvolutionTile<T, kBlockOutputs, kIsAligned>;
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
    u32 index = blockIdx.x;
    Tile coming = locate(index);  // the one that is being fetched
    i32 stage = 0;
    fetch(shared.stages[0], coming, 0);
    SGO_NO_UNROLL
    for (; index < p.tiles; index += gridDim.x) {
      float sums[kRowsPerWarp][2][kProducts][4] = {};
      SGO_NO_UNROLL
      for (i32 chunk = 1; chunk <= chunks; chunk++, stage ^= 1) {
        ptx::wait_for_copies();
        __syncthreads();
        const bool is_last = chunk == chunks;
        if (is_last) coming = locate(index + gridDim.x);
        if (!is_last || index + gridDim.x < p.tiles)
          fetch(shared.stages[stage ^ 1], coming, is_last ? 0 : chunk);
        multiply(sums, shared.stages[stage]);
      }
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

    constexpr int kVectors = G::kFragments * kWarpSize;
    const T* const fragments =
        reinterpret_cast<const T*>(p.call.fragments) + tile.image * p.call.fragments_image_stride;
    const uint4* const from = reinterpret_cast<const uint4*>(fragments) +
                              i64(tile.block * chunks + chunk) * kVectors + threadIdx.x;
    SGO_UNROLL
    for (int i = 0; i < kVectors; i += kTileThreads)
      if (i + kTileThreads <= kVectors || i + threadIdx.x < kVectors)
        ptx::copy_or_clear<16>(stage.fragments[0][0] + 4 * threadIdx.x, 4 * i, from + i, true);
  }

  // For each of the lane's columns, the two registers of a right operand.
  SGO_INLINE void read_row(u32 (&columns)[kColumnsRead][2], const typename G::Stage& stage,
                           i32 row) const {
    SGO_UNROLL
    for (int half = 0; half < 2; half++) {
      if constexpr (sizeof(T) == 4) {
        const u32* const at = &stage.x[lane_t() + 4 * half][row * G::kRowWords + 4 + 4 * lane_g()];
        const auto middle = words_at<4>(at);
        SGO_UNROLL
        for (int i = 0; i < kColumnsRead; i++)
          columns[i][half] = ptx::round_to_tf32(i == 0   ? at[-1]
                                                : i == 5 ? at[4]
                                                         : middle.at[(i + 3) % 4]);
      } else {
        u32 words[2][4];
        SGO_UNROLL
        for (int k = 0; k < 2; k++) {
          const u32* const at = &stage.x[lane_t() + 8 * half + 4 * k]
                                        [row * G::kRowWords + 4 * kIsAligned + 2 * lane_g()];
          const auto middle = words_at<2>(at);
          words[k][0] = kIsAligned ? at[-1] : 0;
          words[k][1] = middle.at[0], words[k][2] = middle.at[1], words[k][3] = at[2];
        }
        SGO_UNROLL
        for (int i = 0; i < kColumnsRead; i++) {
          const int value = i + (kIsAligned ? 1 : 2);
          const u32 a = words[0][value / 2], b = words[1][value / 2];
          columns[i][half] = value % 2 ? high_halves(a, b) : low_halves(a, b);
        }
      }
    }
  }

  SGO_INLINE void multiply(Sums& sums, const typename G::Stage& stage) const {
    u32 weights[kTaps][2][4];
    SGO_FOR_INPUT_ROWS(row) {
      SGO_UNROLL
      for (int i = 0; i < 6 && row < 3; i++) {  // each row of taps, when it is first needed
        const int tap = 3 * row + i / 2,
                  fragment = (tap * G::kWarpsAcross + warp % G::kWarpsAcross) * 2 + i % 2;
        const auto words = words_at<4>(stage.fragments[fragment][lane()]);
        SGO_UNROLL
        for (int r = 0; r < 4; r++) weights[tap][i % 2][r] = words.at[r];
      }
      u32 columns[kColumnsRead][2];
      read_row(columns, stage, warp / G::kWarpsAcross * kRowsPerWarp + row);
      SGO_UNROLL
      for (int i = 0; i < kTaps * 2 * kProducts; i++) {
        const int across = i / (6 * kProducts), down = 2 - i / (2 * kProducts) % 3;
        const int half = i / kProducts % 2, j = i % kProducts;
        if (!is_inside(row - down, kRowsPerWarp)) continue;
        float (&sum)[4] = sums[row - down][half][j];
        const u32(&right)[2] = columns[j + across];
        if constexpr (sizeof(T) == 4)
          ptx::mma_tf32(sum, weights[3 * down + across][half], right[0], right[1]);
        else
          Pairs<T>::mma(sum, weights[3 * down + across][half], right[0], right[1]);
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

    const float noise_gain = value_or<float>(epilogue.noise_gain, 0, 1);
    float biases[4];
    SGO_UNROLL
    for (int k = 0; k < 4; k++)
      biases[k] =
          load_if(epilogue.bias && 8 * k + lane_g() < real,
                  reinterpret_cast<const float*>(epilogue.bias) + first_channel + 8 * k + lane_g());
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
          v[j] = p.activation.forward(
              kLrelu, v[j] + (noise[row][j / 4].at[j % 4] * noise_gain + biases[k]));
      }
      T* const line = y + (top + row) * width;
      if constexpr (kIsAligned) {
        constexpr int kLanes = G::kCopyColumns;
        T* const to = ptx::advance(line + column, 8 * k + lane_g(), plane_bytes);
        SGO_UNROLL
        for (int j = 0; j < kColumnsMade; j += kLanes)
          store_if(8 * k + lane_g() < real && top + row < height && column + j < width,
                   reinterpret_cast<Vector<T, kLanes>*>(to + j),
                   narrow_all<T>(reinterpret_cast<const float (&)[kLanes]>(v[j])));
      } else {
        // Rows start on any word. By way of shared memory, a store still covers whole rows.
        auto& results = shared.results[warp];
        *reinterpret_cast<Vector<T, kColumnsMade>*>(&results[k % 2 * 8 + lane_g()][4 * lane_t()]) =
            narrow_all<T>(v);
        if (k % 2 == 0) continue;
        __syncwarp();
        const i32 pair = lane() % 16, channel = k / 2 * 16 + lane() / 16;
        const i32 count = top + row < height && tile.left + 2 * pair < width ? real - channel : 0;
        T* const to = ptx::advance(line + tile.left + 2 * pair, channel, plane_bytes);
        SGO_UNROLL
        for (int c = 0; c < 16; c += 2)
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
