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

#include "modulated_conv2d/tile_products.cuh"

namespace sgo {

template <class T, int kBlockOutputs, bool kIsAligned>
class TiledConvolution {
  using G = ConvolutionTile<T, kBlockOutputs, kIsAligned, kHasAsyncCopies>;
  using Stage = typename G::Stage;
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
    u32 coming = blockIdx.x - gridDim.x;
    auto feed = make_feed<T, G>(p.call, shared, [&] {
      const Tile tile = locate(coming += gridDim.x);
      return Patch{coming < p.tiles,
                   tile.image,
                   tile.block,
                   tile.top - sizes.padding,
                   tile.left - G::margin(sizes.padding),
                   tile.top,
                   tile.left};
    });
    SGO_NO_UNROLL
    for (u32 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
      Sums sums = {};
      const Stage* last;
      i32 chunk = 0;
      SGO_NO_UNROLL
      do
        last = &feed.use_next(
            [&](const Stage& stage, auto copy_part) { multiply(sums, stage, copy_part); });
      while (++chunk < chunks);
      const Tile tile = locate(index);
      if (p.has_epilogue) activate(sums, *last, tile);
      store(sums, tile);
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

  template <class CopyPart>
  SGO_INLINE void multiply(Sums& sums, const Stage& stage, CopyPart copy_part) const {
    // A vector's margin is skipped. A word's is read, and holds one column more than is needed.
    constexpr int kSkipped = G::kCopyBytes == 16 ? 4 : 0, kFirst = kSkipped ? -1 : kIsAligned;
    const u32* const first =
        stage.x[lane_t()] + first_row() * G::kRowWords + kSkipped + i32(sizeof(T)) * lane_g();
    u32 columns[kRowsPerWarp + 2][kColumnsRead][2];
    if constexpr (kIsShortOfRegisters)
      repeat_while<G::kParts>([&](auto part) { return copy_part(part), true; });
    repeat_while<kTaps>([&](auto turn) {
      constexpr int tap = decltype(turn)::kIs, down = tap / 3, across = tap % 3;
      u32 weights[2][4];
      SGO_UNROLL
      for (int half = 0; half < 2; half++)
        read_fragment(weights[half],
                      stage.fragments[(tap * G::kWarpsAcross + warp % G::kWarpsAcross) * 2 + half]);
      SGO_UNROLL
      for (int row = 0; row < kRowsPerWarp; row++)  // each, when it is first needed
        if (tap == 0 || (across == 0 && row == kRowsPerWarp - 1))
          read_columns<T, G::kChannelWords, kFirst>(columns[row + down],
                                                    first + (row + down) * G::kRowWords);
      if constexpr (tap < G::kParts && !kIsShortOfRegisters) copy_part(turn);
      SGO_UNROLL
      for (int i = 0; i < kRowsPerWarp * 2 * kProducts; i++) {
        const int row = i / (2 * kProducts), half = i / kProducts % 2, j = i % kProducts;
        add_product<T>(sums[row][half][j], weights[half], columns[row + down][j + across]);
      }
      // The sizes are never 0, but the compiler moves nothing across the test.
      return !kIsShortOfRegisters || across < 2 || (down ? sizes.width : sizes.height) > 0;
    });
  }

  SGO_INLINE i32 first_row() const { return warp / G::kWarpsAcross * kRowsPerWarp; }
  SGO_INLINE i32 first_channel(const Tile& tile) const {
    return tile.block * kBlockOutputs + warp % G::kWarpsAcross * kOutputsPerWarp;
  }
  // Column j of the lane's results for channel 8k + g.
  static SGO_INLINE float& result(Sums& sums, int row, int k, int j) {
    return sums[row][k / 2][j % kProducts][k % 2 * 2 + j / kProducts];
  }
  static SGO_INLINE void copy_results(float (&to)[kColumnsMade], Sums& sums, int row, int k) {
    SGO_UNROLL
    for (int j = 0; j < kColumnsMade; j++) to[j] = result(sums, row, k, j);
  }

  SGO_INLINE void activate(Sums& sums, const Stage& stage, const Tile& tile) const {
    const i32 own = hidden_thread() % kWarpSize, g = own / 4, t = own % 4;
    const Epilogue& epilogue = p.call.epilogue;
    const float gain = p.activation.gain,
                noise_gain = gain * value_or<float>(epilogue.noise_gain, 0, 1);
    float biases[4];
    SGO_UNROLL
    for (int k = 0; k < 4; k++) {
      const i32 channel = first_channel(tile) + 8 * k + g;
      biases[k] = gain * load_if(epilogue.bias && channel < sizes.outputs,
                                 reinterpret_cast<const float*>(epilogue.bias) + channel);
    }
    SGO_UNROLL
    for (int row = 0; row < kRowsPerWarp; row++) {
      float noise[kColumnsMade];
      if constexpr (G::kHasNoise)
        read_shared<4>(noise, stage.noise[first_row() + row] + kColumnsMade * t);
      SGO_UNROLL
      for (int i = 0; i < 4 * kColumnsMade; i++) {
        const int k = i / kColumnsMade, j = i % kColumnsMade;
        float& value = result(sums, row, k, j);
        value =
            rectify(p.activation,
                    value * gain + (G::kHasNoise ? noise[j] * noise_gain + biases[k] : biases[k]));
      }
    }
  }

  SGO_INLINE void store(Sums& sums, const Tile& tile) const {
    const i32 own = hidden_thread() % kWarpSize, g = own / 4, t = own % 4;
    const i32 height = sizes.height + 2 * sizes.padding - 2,
              width = sizes.width + 2 * sizes.padding - 2;
    const i32 pitch = kIsAligned ? width : p.call.result_pitch;
    const i32 top = tile.top + first_row(), plane_bytes = height * pitch * sizeof(T);
    // Rows that start on any word go by way of shared memory, so that a store covers whole ones.
    const i32 channel = first_channel(tile) + (kIsAligned ? g : own / 16);
    const i32 column = tile.left + (kIsAligned ? kColumnsMade * t : own % 16 * 2);
    T* const y = ptx::advance(reinterpret_cast<T*>(p.call.y) + (top * pitch + column),
                              tile.image * sizes.outputs + channel, plane_bytes);
    SGO_UNROLL
    for (int row = 0; row < kRowsPerWarp; row++) {
      const i32 real = top + row < height && column < width ? sizes.outputs - channel : 0;
      T* const line = ptx::advance(y, row, pitch * sizeof(T));
      u32 pairs[kOutputsPerWarp / 2];
      SGO_UNROLL
      for (int k = 0; k < 4; k++) {
        float v[kColumnsMade];
        copy_results(v, sums, row, k);
        if constexpr (kIsAligned) {
          store_run(ptx::advance(line, 8 * k, plane_bytes), 8 * k < real ? width - column : 0, v);
        } else {
          auto& results = shared.results[warp];
          *reinterpret_cast<Vector<T, kColumnsMade>*>(&results[g][4 * t]) = narrow_all<T>(v);
          __syncwarp();
          SGO_UNROLL
          for (int i = 0; i < 4; i++) pairs[4 * k + i] = results[2 * i + own / 16][own % 16];
          __syncwarp();
        }
      }
      SGO_UNROLL
      for (int i = 0; i < kOutputsPerWarp / 2 && !kIsAligned; i++)
        store_if(2 * i < real, reinterpret_cast<u32*>(ptx::advance(line, 2 * i, plane_bytes)),
                 pairs[i]);
    }
  }

  const TiledConvolutionParams& p;
  const ConvolutionSizes& sizes;
  typename G::Shared& shared;
  const i32 warp, chunks;
};

}  // namespace sgo
