// The gradient of each image's 3x3 weights, for planar images on tensor cores: in 16 bits from
// sm_75, and in TF32 from sm_80.
//
// For each tap it is a product of dy and a shifted x, summed over the pixels. A block keeps the
// sums of 32 x 32 channels in registers, and walks through its share of an image's tiles. Lane t of
// a group takes words 4t to 4t + 3 of a row, so the shifts are among its own registers.
#pragma once

#include "modulated_conv2d/gradient_tiles.h"
#include "modulated_conv2d/tile_products.cuh"

namespace sgo {

template <class T>
SGO_INLINE u32 as_operand(u32 word) {
  if constexpr (sizeof(T) == 4) word = rounding_for_tf32(word);
  return word;
}

template <class T, bool kIsAligned>
SGO_INLINE void add_products(float (&sums)[2][2][kTaps][4],
                             const typename GradientTile<T, kIsAligned>::Stage& stage,
                             i32 first_input, i32 first_row) {
  using G = GradientTile<T, kIsAligned>;
  u32 dy[kRowsPerWarp][2][2][4];  // by row, 16 outputs, and half of the lane's columns
  SGO_FOR_INPUT_ROWS(row) {
    SGO_UNROLL
    for (int k = 0; k < 4 && row < kRowsPerWarp; k++) {
      const auto words = words_at<4>(
          &stage.dy[8 * k + lane_g()][(first_row + row) * G::kDyRowWords + 4 * lane_t()]);
      SGO_UNROLL
      for (int i = 0; i < 4; i++)
        dy[row][k / 2][i / 2][i % 2 * 2 + k % 2] = as_operand<T>(words.at[i]);
    }
    SGO_UNROLL
    for (int eight = 0; eight < 2; eight++) {
      const u32* const at =
          &stage.x[first_input + 8 * eight + lane_g()]
                  [(first_row + row) * G::kRowWords + 4 * kIsAligned + 4 * lane_t()];
      const auto middle = words_at<4>(at);
      u32 words[6] = {
          kIsAligned ? at[-1] : 0, middle.at[0], middle.at[1], middle.at[2], middle.at[3], at[4]};
      SGO_UNROLL
      for (int i = 0; i < 6; i++) words[i] = as_operand<T>(words[i]);
      // Word i of the lane's columns, as a horizontal tap sees it.
      const auto word = [&](int i, int across) {
        if (sizeof(T) == 4) return words[i + across];
        const int value = 2 * i + across + (kIsAligned ? 1 : 2);
        return value % 2 ? middle_halves(words[value / 2], words[value / 2 + 1]) : words[value / 2];
      };
      SGO_UNROLL
      for (int i = 0; i < 2 * kTaps * 2; i++) {
        const int half = i / (2 * kTaps), tap = i / 2 % kTaps, sixteen = i % 2,
                  dy_row = row - tap / 3;
        if (!is_inside(dy_row, kRowsPerWarp)) continue;
        const u32 right[2] = {word(2 * half, tap % 3), word(2 * half + 1, tap % 3)};
        add_product<T>(sums[sixteen][eight][tap], dy[dy_row][sixteen][half], right);
      }
    }
  }
  SGO_END_FOR
}

template <class T, bool kIsAligned>
SGO_INLINE void tiled_weight_gradient(const WeightGradientParams& p) {
  using G = GradientTile<T, kIsAligned>;
  const ConvolutionSizes& sizes = p.call.sizes;
  auto& stages = ptx::shared_memory<typename G::Stage[stages_for(kHasAsyncCopies)]>();
  const i32 warp = warp_index(), shares = p.shares.value;
  const i32 height = sizes.height + 2 * sizes.padding - 2,
            width = sizes.width + 2 * sizes.padding - 2;
  u32 place = blockIdx.x;
  const i32 input = peel(place, p.input_blocks) * G::kChannels;
  const i32 output = peel(place, p.output_blocks) * G::kChannels;
  const u32 share = peel(place, p.shares);
  const u64 image = place;
  const Planes<T> x{reinterpret_cast<const T*>(p.call.x) +
                        (image * sizes.inputs + input) * sizes.height * sizes.width,
                    sizes.inputs - input, sizes.height, sizes.width};
  const Planes<T> dy{
      reinterpret_cast<const T*>(p.call.dy) + (image * sizes.outputs + output) * height * width,
      sizes.outputs - output, height, width};

  float sums[2][2][kTaps][4] = {};
  const i32 first_input = warp % 2 * 16, half = warp / 2;
  u32 coming = share;
  const auto fetch_next = [&](typename G::Stage& stage) {
    if (coming >= p.tiles) return;
    u32 index = coming;
    const i32 left = peel(index, p.columns) * G::kColumns, top = index * G::kRows;
    copy_inputs<G>(stage.x, x, top, left, sizes.padding);
    copy_patch<G::kRows, G::kColumns / G::kCopyColumns, G::kCopyBytes, G::kDyRowWords>(stage.dy, dy,
                                                                                       top, left);
    coming += shares;
  };
  Pipeline pipeline(stages, fetch_next);
  SGO_NO_UNROLL
  for (u32 tile = share; tile < p.tiles; tile += shares)
    add_products<T, kIsAligned>(sums, pipeline.next(fetch_next), first_input, half * kRowsPerWarp);

  float* const part =
      reinterpret_cast<float*>(p.call.parts) +
      (image * p.parts + share * G::kHalves + half) * sizes.outputs * sizes.inputs * kTaps;
  SGO_UNROLL
  for (int i = 0; i < 16; i++) {
    const int sixteen = i / 8, eight = i / 4 % 2, r = i % 4;
    const i32 o = output + 16 * sixteen + r / 2 * 8 + lane_g(),
              c = input + first_input + 8 * eight + 2 * lane_t() + r % 2;
    if (o >= sizes.outputs || c >= sizes.inputs) continue;
    SGO_UNROLL
    for (int tap = 0; tap < kTaps; tap++)
      part[(i64(o) * sizes.inputs + c) * kTaps + tap] = sums[sixteen][eight][tap][r];
  }
}

}  // namespace sgo
