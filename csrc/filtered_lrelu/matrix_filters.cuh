// The tensor-core kernel's filters, as the banded matrices that each warp keeps in registers.
//
// Within a square we are free to number rows and columns as we like. Rows 0-7 are the even ones,
// which keeps shared memory free of bank conflicts, and a lane has four neighbouring columns, which
// makes one byte of the signs.
#pragma once

#include "common/fragments.cuh"
#include "filtered_lrelu/params.h"

namespace sgo {

template <class T, class S, SignMode kMode>
class FilterMatrices {
  using G = MatrixTile<S, kMode>;
  static constexpr int kUp = G::kUp, kDown = G::kDown;

 public:
  static constexpr int kSquaresPerInput = kUp / 2;  // that share 16 columns of input
  static constexpr int kUpMatrices = G::kUpFull ? kTapsPerPhase : kSquaresPerInput;
  static constexpr int kDownRows = G::kDownFull ? G::kDownTaps : 1;
  // Eight output columns start every kSquaresPerGroup squares, and depend on kGroupReach of them.
  static constexpr int kGroups = divide_up(G::kWidth, 8), kSquaresPerGroup = kDown / 2,
                       kGroupReach = kDown;
  // Sixteen output rows start every kDown bands, and depend on kStripReach of them.
  static constexpr int kStripReach = divide_up(15 * kDown + G::kDownTaps, 16);

  // The whole block makes them together, by way of `taps` in shared memory.
  SGO_INLINE FilterMatrices(const FilteredLreluParams& p, typename G::Taps& taps, i32 warp_number)
      : call(p.call), warp(warp_number) {
    pad_taps(taps.up, taps.corrections[0], call.up_filter, G::kUpTaps,
             G::kUpFull ? kUp * kUp : kUp);
    pad_taps(taps.down, taps.corrections[1], call.down_filter, G::kDownTaps, 1);
    __syncthreads();
    // The activation's gain goes before the clamp, if there is one. The down filter's correction
    // joins it, which saves a step, unless that would move the clamp that the signs describe.
    const float gain = p.gain_before * (1.0f / (kUp * kUp)) * taps.corrections[0];
    early_gain = kMode == kReadSigns ? 1 : kMode == kWriteSigns ? gain : gain * taps.corrections[1];
    late_gain = kMode == kNoSigns      ? 1
                : kMode == kWriteSigns ? taps.corrections[1]
                                       : gain * taps.corrections[1];
    const auto up = [&](i32 row, i32 j) { return taps.up[row][G::kMargin + j]; };
    const auto down = [&](i32 row, i32 j) { return taps.down[row][G::kMargin + j]; };

    if constexpr (!G::kUpFull)
      up_y = Left::make(
          [&](i32 sample, i32 input) { return up(0, input * kUp - row_of(sample) - phase_y()); });
    if constexpr (kMode != kReadSigns) ones.add(up_y, {{both<T>(1), both<T>(1)}});
    SGO_UNROLL
    for (int k = 0; k < kUpMatrices; k++) {
      // A warp's bands all have the same parity, so they meet the same rows of a full filter.
      const i32 row = G::kUpFull ? k * kUp + (warp + phase_y()) % kUp : 0,
                shift = G::kUpFull ? 0 : 16 * k;
      SGO_UNROLL
      for (int half = 0; half < 2; half++)
        up_x[k][half] = Right::make([&](i32 input, i32 sample) {
          return up(row, input * kUp - shift - column_of(8 * half + sample) - phase_x());
        });
    }
    SGO_UNROLL
    for (int row = 0; row < kDownRows; row++) {
      SGO_UNROLL
      for (int k = 0; k < kGroupReach; k++)
        down_x[row][k] = Right::make([&](i32 sample, i32 output) {
          return down(row, 16 * k + column_of(sample) - output * kDown);
        });
    }
    if constexpr (!G::kDownFull) {
      SGO_UNROLL
      for (int k = 0; k < kStripReach; k++)
        down_y[k] = Left::make([&](i32 output, i32 sample) {
          return down(0, min(16 * k + row_of(sample) - output * kDown, G::kDownTaps));
        });
    }
  }

  // The gain is applied in two parts: before the activation, and to the result.
  float early_gain, late_gain;
  Left up_y, down_y[kStripReach];
  Product<T> ones;  // what up_y makes of an image of ones
  Right up_x[kUpMatrices][2], down_x[kDownRows][kGroupReach];

  // The tile's first sample lies this far after its first input. Pairs of columns must be aligned.
  SGO_INLINE i32 phase_x() const { return modulo(-call.pad_x, 2 * kUp); }
  SGO_INLINE i32 phase_y() const { return modulo(-call.pad_y, kUp); }

 private:
  // Where row or column i of a square's matrix lies in the square.
  static SGO_INLINE i32 row_of(i32 i) { return i % 8 * 2 + i / 8; }
  static SGO_INLINE i32 column_of(i32 i) { return i % 8 / 2 * 4 + i / 8 * 2 + i % 2; }

  // Rounding the taps changes a filter's sum, much the same in every layer, and over a network that
  // adds up. So this also finds the factor that restores the sum, where that is not near zero.
  template <int kRows>
  SGO_INLINE void pad_taps(u16 (&padded)[kRows][G::kPaddedTaps], float& correction,
                           const Filter& filter, i32 taps, float scale) {
    static_assert(G::kPaddedTaps == kLreluThreads, "a thread takes one column");
    static_assert(G::kMargin % kWarpSize + max(G::kUpTaps, G::kDownTaps) <= kWarpSize,
                  "one warp has the taps");
    const i32 j = i32(threadIdx.x) - G::kMargin, direction = filter.flip ? 1 : -1;
    const float* const first =
        reinterpret_cast<const float*>(filter.data) + (filter.flip ? j : kRows * taps - 1 - j);
    float sum = 0, lost = 0, size = 0;
    SGO_UNROLL
    for (int row = 0; row < kRows; row++) {
      const float exact =
          scale *
          load_if(is_inside(j, taps), ptx::advance(first, row * taps * sizeof(float), direction));
      const T rounded = narrow<T>(exact);
      padded[row][threadIdx.x] = rounded.bits;
      sum += exact, lost += exact - widen(rounded), size += magnitude(exact);
    }
    if (warp != G::kMargin / kWarpSize) return;
    sum = warp_sum(sum), lost = warp_sum(lost), size = warp_sum(size);
    const float factor = 4 * magnitude(sum) > size ? 1 + __fdividef(lost, sum) : 1;
    if (j == 0) correction = kRows > 1 ? factor : factor * factor;
  }

  const FilteredLreluCall& call;
  const i32 warp;
};

// Sixteen rows by sixteen columns of a shared array, as the address that this lane gives.
template <int kPitch>
SGO_INLINE const u32* square_at(const u32 (*rows)[kPitch], i32 column) {
  return &rows[lane() % 16][column / 2 + lane() / 16 * 4];
}

}  // namespace sgo
