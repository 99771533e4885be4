// The 4x4 blur on the CPU, for planes whose rows are dense.
//
// The Resampler copies each input row, and then loads a vector for each tap. Here the input is read
// where it lies, and several output rows are made at once, so that one load serves up to four taps.
#pragma once

#include "common/rows.h"
#include "upfirdn2d/params.h"

namespace sgo::SGO_ISA {

template <class W>
class Blur {
 public:
  static bool serves(const Upfirdn2dCall& call) {
    const Axis x = horizontal(call), y = vertical(call);
    const auto is_blur = [](Axis axis) {
      return axis.up == 1 && axis.down == 1 && axis.taps == kTaps;
    };
    const i32 inner = inner_end(call) - inner_begin(call);
    return is_blur(x) && is_blur(y) && !call.filter.is_separable && call.x.column_stride == 1 &&
           call.y.column_stride == 1 && inner >= kBlock && call.y.width - inner <= kMostOuter;
  }

  Blur(Scratch& scratch, const Upfirdn2dCall& call)
      : call_(call), zeros_(scratch.take<W>(call.x.width)), spare_(scratch.take<W>(call.y.width)) {
    for (i32 j = 0; j < kTaps * kTaps; j++)
      taps_[j] = tap<W>(call.filter, j, kTaps * kTaps) * W(call.gain);
  }

  void write_rows(const W* in, W* out, i32 begin, i32 end) const {
    const i32 left = inner_begin(call_), right = inner_end(call_);
    for (i32 row = begin; row < end; row += kRows) {
      Rows rows;
      for (i32 i = 0; i < kInputRows; i++) {
        const i32 at = row + i - call_.pad_y;
        rows.in[i] = at >= 0 && at < call_.x.height ? in + at * call_.x.row_stride : zeros_;
      }
      for (i32 i = 0; i < kRows; i++)
        rows.out[i] = row + i < end ? out + (row + i) * call_.y.row_stride : spare_;

      for (i32 column = 0; column < left; column++) write_outer(rows, column);
      for (i32 column = left; column < right; column += kBlock) {
        fetch_next_rows(rows, column);
        // The last block overlaps the one before.
        write<kVectorBytes, kVectors>(rows, min(column, right - kBlock), 0, kTaps);
      }
      for (i32 column = right; column < call_.y.width; column++) write_outer(rows, column);
    }
  }

 private:
  // 4 rows of 2 vectors are enough independent sums, and leave registers for 4 taps and 2 loads.
  static constexpr i32 kTaps = 4, kRows = 4, kVectors = 2, kInputRows = kRows + kTaps - 1;
  static constexpr i32 kBlock = kVectors * kVectorBytes / sizeof(W);
  // Outer columns, whose taps reach into the padding, are made one at a time.
  static constexpr i32 kMostOuter = 2 * (kTaps - 1);

  struct Rows {
    const W* in[kInputRows];
    W* out[kRows];
  };

  static i32 inner_begin(const Upfirdn2dCall& call) { return max(call.pad_x, 0); }
  static i32 inner_end(const Upfirdn2dCall& call) {
    return min(call.y.width, call.x.width + call.pad_x - (kTaps - 1));
  }

  // These addresses may be outside the tensors.
  SGO_INLINE void fetch_next_rows(const Rows& rows, i32 column) const {
    const auto fetch = [&](const W* row, i64 row_stride) {
      const u64 address = reinterpret_cast<u64>(row) + (kRows * row_stride + column) * sizeof(W);
      __builtin_prefetch(reinterpret_cast<const void*>(address));
    };
    for (i32 i = 0; i < kRows; i++) {
      fetch(rows.in[kTaps - 1 + i], call_.x.row_stride);
      fetch(rows.out[i], call_.y.row_stride);
    }
  }

  SGO_INLINE void write_outer(const Rows& rows, i32 column) const {
    const i32 first = column - call_.pad_x;
    write<sizeof(W), 1>(rows, column, max(-first, 0), min(call_.x.width - first, kTaps));
  }

  // kCount vectors of each output row, from the filter's columns `first_tap` to `end_tap`.
  template <int kBytes, int kCount>
  SGO_INLINE void write(const Rows& rows, i32 column, i32 first_tap, i32 end_tap) const {
    typedef W Vector __attribute__((vector_size(kBytes), aligned(sizeof(W)), may_alias));
    Vector sums[kRows][kCount] = {};
    const i64 first = i64(column) - call_.pad_x;
#pragma GCC unroll 1
    for (i32 j = first_tap; j < end_tap; j++) {
#pragma GCC unroll 7
      for (i32 i = 0; i < kInputRows; i++) {
        const Vector* const samples = reinterpret_cast<const Vector*>(rows.in[i] + (first + j));
        for (i32 row = max(i - (kTaps - 1), 0); row <= min(i, kRows - 1); row++)
          for (int v = 0; v < kCount; v++)
            sums[row][v] += taps_[(i - row) * kTaps + j] * samples[v];
      }
    }
    for (i32 row = 0; row < kRows; row++)
      for (int v = 0; v < kCount; v++)
        reinterpret_cast<Vector*>(rows.out[row] + column)[v] = sums[row][v];
  }

  const Upfirdn2dCall call_;
  const W* const zeros_;  // stands for the rows of padding
  W* const spare_;        // takes the rows past the last
  W taps_[kTaps * kTaps];
};

}  // namespace sgo::SGO_ISA
