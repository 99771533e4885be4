// float32 convolutions on tensor cores (sm_80 and up), at float32's accuracy.
//
// A value is its TF32 rounding plus a remainder, 2^-11 of its size. The product of the roundings
// takes one TF32 instruction. The two products of a value and a remainder need only 8 bits, and
// share one bfloat16 instruction. Both formats have float32's range, so nothing has to be scaled.
// Tensor cores truncate as they add, and over thousands of terms that would cost two digits. So
// they sum only one stage's terms, and ordinary additions sum the stages.
//
// Each kernel is a matrix product whose operands are gathered into a ring of stages. A block makes
// 128 x 128 results, and each warp 64 x 32. Where that gives too few blocks, the sums are cut into
// parts, which a second kernel adds in a fixed order.
#pragma once

#include "common/fragments.cuh"
#include "modulated_conv2d/split.h"

namespace sgo {

constexpr int kSplitRows = 4, kSplitColumns = 4;  // a warp's tensor-core tiles, of 16 x 8
using SplitSums = float[kSplitRows][kSplitColumns][4];

// What a lane holds of 8 terms, in the order of the instructions' registers.
struct SplitOperands {
  u32 left[kSplitRows][4], right[kSplitColumns][2];
};

// The instruction ignores the last 13 bits of `rounded`.
SGO_INLINE void split(u32 bits, bool is_left, u32& rounded, u32& pair) {
  rounded = bits + 0x1000;
  const float value = bit_cast<float>(bits), rest = value - bit_cast<float>(rounded & ~0x1fffu);
  pair = is_left ? Pairs<BFloat16>::pack(value, rest) : Pairs<BFloat16>::pack(rest, value);
}

SGO_INLINE void add_split_products(SplitSums& sums, const SplitOperands& given) {
  SplitOperands rounded, pairs;
  SGO_UNROLL
  for (int i = 0; i < kSplitColumns * 2; i++)
    split(given.right[i / 2][i % 2], false, rounded.right[i / 2][i % 2], pairs.right[i / 2][i % 2]);
  SGO_UNROLL
  for (int m = 0; m < kSplitRows; m++) {
    SGO_UNROLL
    for (int r = 0; r < 4; r++) split(given.left[m][r], true, rounded.left[m][r], pairs.left[m][r]);
    SGO_UNROLL
    for (int n = 0; n < kSplitColumns; n++)
      Pairs<BFloat16>::mma(sums[m][n], pairs.left[m], pairs.right[n][0], pairs.right[n][1]);
    SGO_UNROLL
    for (int n = 0; n < kSplitColumns; n++)
      ptx::mma_tf32(sums[m][n], rounded.left[m], rounded.right[n][0], rounded.right[n][1]);
  }
}

// `Product` has `steps`, and can `fetch` the next stage, `read` 8 of a stage's terms and `write`.
template <class Product>
SGO_INLINE void split_product(const SplitParams& p) {
  auto& stages = ptx::shared_memory<SplitShared>().stages;
  u32 index = blockIdx.x;
  const i32 across = peel(index, p.across) * kSplitSide, along = peel(index, p.along) * kSplitSide;
  const i32 part = peel(index, p.parts), warp = warp_index();
  Product product(p, along, across, index);
  const i32 begin = product.steps * part / p.parts.value;
  const i32 steps = product.steps * (part + 1) / p.parts.value - begin;
  product.start_at(begin);
  SGO_UNROLL
  for (int i = 0; i < kSplitStages - 1; i++) {
    product.fetch(stages[i], i < steps);
    ptx::end_copy_group();
  }

  const i32 top = warp % 2 * 16 * kSplitRows, left = warp / 2 * 8 * kSplitColumns;
  SplitSums totals = {};
  i32 stage = 0;
  SGO_NO_UNROLL
  for (i32 step = 0; step < steps; step++) {
    ptx::wait_for_groups_but<kSplitStages - 2>();
    __syncthreads();
    SplitSums sums = {};
    SGO_UNROLL
    for (int eighth = 0; eighth < kSplitDepth / 8; eighth++) {
      SplitOperands operands;
      Product::read(operands, stages[stage], top, left, eighth);
      if (eighth == 1) {  // once the tensor cores have work
        product.fetch(stages[(stage ? stage : kSplitStages) - 1], step + kSplitStages - 1 < steps);
        ptx::end_copy_group();
      }
      add_split_products(sums, operands);
    }
    SGO_UNROLL
    for (int i = 0; i < kSplitRows * kSplitColumns * 4; i++)
      totals[i / 16][i / 4 % 4][i % 4] += sums[i / 16][i / 4 % 4][i % 4];
    stage = stage == kSplitStages - 1 ? 0 : stage + 1;
  }
  ptx::wait_for_copies();
  float* const result = reinterpret_cast<float*>(p.call.parts ? p.call.parts : p.call.result);
  product.write(result + i64(part) * p.result_size, totals, along + top, across + left);
}

// Eight neighbouring threads copy 128 bytes, and each thread makes four such copies to a side.
constexpr int kSplitCopies = 4;
SGO_INLINE i32 copied_row() { return threadIdx.x / 8; }
SGO_INLINE i32 copied_vector() { return threadIdx.x % 8; }

// Rows are pixels and columns the channels that are made. A block's pixels are of one phase of
// `up`, so that they have the same taps. A stage has 32 channels of one tap.
class SplitConvolution {
 public:
  i32 steps;

  SGO_INLINE SplitConvolution(const SplitParams& params, i32 top, i32 left, i32 phase)
      : p(params), s(params.call.sizes), phase_y(phase / s.up), phase_x(phase % s.up) {
    const i32 tap_y = modulo(s.pad_y - phase_y, s.up), tap_x = modulo(s.pad_x - phase_x, s.up);
    const i32 taps_y = divide_up(s.taps_y - tap_y, s.up);
    taps_x = divide_up(s.taps_x - tap_x, s.up);
    steps = taps_y * taps_x * divide_up(s.channels, kSplitDepth);
    SGO_UNROLL
    for (int i = 0; i < kSplitCopies; i++) {
      const i32 pixel = top + copied_row() + 32 * i, made = left + copied_row() + 32 * i;
      u32 image = pixel;
      const i32 x = peel(image, p.columns) * s.down + (phase_x + tap_x - s.pad_x) / s.up;
      const i32 y = peel(image, p.rows) * s.down + (phase_y + tap_y - s.pad_y) / s.up;
      samples[i] = ((image * s.height + y) * s.width + x) * s.channels;
      inside[i] = pixel < p.pixels
                      ? inside_bits(y, taps_y, s.height) << 16 | inside_bits(x, taps_x, s.width)
                      : 0;
      // Columns beyond the last repeat it, and are not written.
      weights[i] =
          ((min(made, s.second_channels - 1) * s.taps_y + tap_y) * s.taps_x + tap_x) * s.channels;
    }
  }

  SGO_INLINE void start_at(i32 step) {
    const i32 chunks = divide_up(s.channels, kSplitDepth), tap = step / chunks;
    channel = step % chunks * kSplitDepth;
    row = tap / max(taps_x, 1), column = tap % max(taps_x, 1);
  }

  SGO_INLINE void fetch(SplitStage& stage, bool is_wanted) {
    const i32 own = channel + 4 * copied_vector(), place = at(copied_row(), copied_vector());
    const u32 tap = 0x10000u << row | 1u << column;
    const float* const x = reinterpret_cast<const float*>(p.call.first) +
                           ((row * s.width + column) * s.channels + own);
    const float* const w = reinterpret_cast<const float*>(p.call.other) +
                           ((row * s.taps_x + column) * s.up * s.channels + own);
    is_wanted &= own < s.channels;
    SGO_UNROLL
    for (int i = 0; i < kSplitCopies; i++) {
      ptx::copy_or_clear<16>(stage.left + place, at(32 * i, 0), ptx::advance(x, samples[i], 4),
                             is_wanted && (inside[i] & tap) == tap);
      ptx::copy_or_clear<16>(stage.right + place, at(32 * i, 0), ptx::advance(w, weights[i], 4),
                             is_wanted);
    }
    channel += kSplitDepth;
    const bool ends_tap = channel >= s.channels, ends_row = ends_tap && column + 1 == taps_x;
    channel = ends_tap ? 0 : channel, column = ends_row ? 0 : column + ends_tap, row += ends_row;
  }

  static SGO_INLINE void read(SplitOperands& into, const SplitStage& stage, i32 top, i32 left,
                              int eighth) {
    SGO_UNROLL
    for (int n = 0; n < kSplitColumns; n += 2) {
      u32 two[4];
      const i32 place = at(lane() / 16 * 8 + lane() % 8, 2 * eighth + lane() / 8 % 2);
      ptx::load_matrices(two, stage.right + (left + 8 * n) * kSplitDepth + place);
      SGO_UNROLL
      for (int r = 0; r < 4; r++) into.right[n + r / 2][r % 2] = two[r];
    }
    SGO_UNROLL
    for (int m = 0; m < kSplitRows; m++)
      ptx::load_matrices(into.left[m], stage.left + (top + 16 * m) * kSplitDepth +
                                           at(lane() % 16, 2 * eighth + lane() / 16));
  }

  SGO_INLINE void write(float* result, const SplitSums& sums, i32 top, i32 left) const {
    left += 2 * lane_t();
    SGO_UNROLL
    for (int i = 0; i < 2 * kSplitRows; i++) {
      u32 image = top + 8 * i + lane_g();
      const i32 x = peel(image, p.columns) * s.up + phase_x;
      const i32 y = peel(image, p.rows) * s.up + phase_y;
      const bool is_real = image < u32(s.images) && y < s.second_height && x < s.second_width;
      const i32 first = ((image * s.second_height + y) * s.second_width + x) * s.second_channels;
      SGO_UNROLL
      for (int n = 0; n < kSplitColumns; n++)
        store_if(is_real && left + 8 * n < s.second_channels,
                 reinterpret_cast<Vector<float, 2>*>(result + first + left + 8 * n),
                 {{sums[i / 2][n][i % 2 * 2], sums[i / 2][n][i % 2 * 2 + 1]}});
    }
  }

 private:
  // A row is eight vectors, shuffled so that the same vector of eight rows lies in all the banks.
  static SGO_INLINE i32 at(i32 row, i32 vector) {
    return row * kSplitDepth + (vector ^ row % 8) * 4;
  }

  const SplitParams& p;
  const SplitSizes& s;
  const i32 phase_y, phase_x;
  i32 taps_x;
  i32 samples[kSplitCopies], weights[kSplitCopies];  // where the first tap's are
  u32 inside[kSplitCopies];  // a bit for each row of taps, and below those for each column
  i32 row, column, channel;  // of the next stage
};

// For one tap, rows are the second images' channels and columns the first's. A stage has 32 pixels.
// We are free to number the channels, so a lane takes four neighbours in each load.
class SplitWeightGradient {
 public:
  i32 steps;

  SGO_INLINE SplitWeightGradient(const SplitParams& params, i32 top, i32 left, i32 own_tap)
      : steps(divide_up(params.pixels, kSplitDepth)),
        p(params),
        s(params.call.sizes),
        tap(own_tap),
        shift_y(tap / s.taps_x - s.pad_y),
        shift_x(tap % s.taps_x - s.pad_x),
        second_channel(top + 4 * copied_vector()),
        channel(left + 4 * copied_vector()) {}

  SGO_INLINE void start_at(i32 step) { pixel = step * kSplitDepth + copied_row(); }

  SGO_INLINE void fetch(SplitStage& stage, bool is_wanted) {
    u32 image = pixel;
    const i32 x = peel(image, p.columns) * s.down + shift_x;
    const i32 y = peel(image, p.rows) * s.down + shift_y;
    const float* const first = reinterpret_cast<const float*>(p.call.first) +
                               i32(((image * s.height + y) * s.width + x) * s.channels + channel);
    const float* const second =
        reinterpret_cast<const float*>(p.call.other) + (pixel * s.second_channels + second_channel);
    is_wanted &= pixel < p.pixels;
    const i32 rows = is_wanted ? s.second_channels - second_channel : 0;
    const i32 columns =
        is_wanted && is_inside(y, s.height) && is_inside(x, s.width) ? s.channels - channel : 0;
    const i32 place = at(copied_row(), copied_vector());
    SGO_UNROLL
    for (int i = 0; i < 32 * kSplitCopies; i += 32) {
      ptx::copy_or_clear<16>(stage.left + place, i, second + i, i < rows);
      ptx::copy_or_clear<16>(stage.right + place, i, first + i, i < columns);
    }
    pixel += kSplitDepth;
  }

  static SGO_INLINE void read(SplitOperands& into, const SplitStage& stage, i32 top, i32 left,
                              int eighth) {
    using Four = Vector<u32, 4>;
    SGO_UNROLL
    for (int half = 0; half < 2; half++) {
      const i32 place = (8 * eighth + 4 * half) * kSplitSide + at(lane_t(), lane_g());
      const Four right = *reinterpret_cast<const Four*>(stage.right + left + place);
      SGO_UNROLL
      for (int n = 0; n < kSplitColumns; n++) into.right[n][half] = right.at[n];
      SGO_UNROLL
      for (int m = 0; m < kSplitRows; m += 2) {
        const Four four = *reinterpret_cast<const Four*>(stage.left + top + 16 * m + place);
        SGO_UNROLL
        for (int i = 0; i < 4; i++) into.left[m + i / 2][2 * half + i % 2] = four.at[i];
      }
    }
  }

  SGO_INLINE void write(float* result, const SplitSums& sums, i32 top, i32 left) const {
    SGO_UNROLL
    for (int i = 0; i < 4 * kSplitRows; i++) {
      const int m = i / 4, r = i % 4;
      const i32 row = top + m / 2 * 32 + 4 * lane_g() + m % 2 * 2 + r / 2;
      const i32 column = left + 8 * lane_t() + r % 2 * 4;
      float* const to = result + ((row * s.taps_y * s.taps_x + tap) * s.channels + column);
      store_if(row < s.second_channels && column < s.channels,
               reinterpret_cast<Vector<float, 4>*>(to),
               {{sums[m][0][r], sums[m][1][r], sums[m][2][r], sums[m][3][r]}});
    }
  }

 private:
  // Vectors are shuffled within eights, so that two of them from four pixels lie in all the banks.
  static SGO_INLINE i32 at(i32 pixel, i32 vector) {
    return pixel * kSplitSide + (vector ^ pixel % 4 * 2) * 4;
  }

  const SplitParams& p;
  const SplitSizes& s;
  const i32 tap, shift_y, shift_x, second_channel, channel;
  i32 pixel;  // this thread's, of the next stage
};

SGO_INLINE void add_split_parts(const SplitParams& p) {
  using Four = Vector<float, 4>;
  const i64 index = thread_index(kSplitThreads), count = p.result_size / 4;
  if (index >= count) return;
  Four sum = {};
  for (u32 part = 0; part < p.parts.value; part++) {
    const Four one = load(reinterpret_cast<const Four*>(p.call.parts) + part * count + index);
    SGO_UNROLL
    for (int i = 0; i < 4; i++) sum.at[i] += one.at[i];
  }
  store(reinterpret_cast<Four*>(p.call.result) + index, sum);
}

}  // namespace sgo
