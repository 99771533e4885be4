// A full filter on the CPU for images whose pixels are long runs of channels.
//
// A pixel fills whole vectors by itself, so the input is read where it lies. Copying rows into
// phases, as the Resampler does, would take about as long as the filter.
#pragma once

#include "common/rows.h"
#include "upfirdn2d/params.h"

namespace sgo::SGO_ISA {

template <class W>
class PixelFilter {
 public:
  // Enough independent sums to keep the multipliers busy. A pixel must fill them.
  static constexpr int kVectors = 8;
  static constexpr i64 kLeastChannels = kVectors * kVectorBytes / sizeof(W);

  PixelFilter(Scratch& scratch, const Upfirdn2dCall& call)
      : in_(call.x), out_width_(call.y.width), x_(horizontal(call)), y_(vertical(call)) {
    const i32 taps = x_.taps * y_.taps;
    taps_ = scratch.take<W>(taps);
    terms_ = scratch.take<Term<W>>(taps);
    columns_ = scratch.take<Reach>(out_width_);
    if (scratch.has_failed()) return;
    for (i32 j = 0; j < taps; j++) taps_[j] = tap<W>(call.filter, j, taps) * W(call.gain);
    for (i32 column = 0; column < out_width_; column++)
      columns_[column] = reach(x_, column, in_.width);
  }

  void write_row(const W* image, i32 row, W* out) {
    const i64 channels = in_.channels;
    const Reach rows = reach(y_, row, in_.height);
    const i32 new_rows = min(rows.count, divide_up(y_.down, y_.up));
    Reach listed{0, 0, 0};  // the columns that terms_ is for; most pixels only shift them
    i64 count = 0;
    for (i32 column = 0, fetched = 0; column < out_width_; column++, out += channels) {
      const Reach columns = columns_[column];
      if (columns.count != listed.count || columns.tap != listed.tap) {
        listed = columns;
        count = list_terms(image, rows, columns);
      }
      if (count > 0) {
        const i32 begin = max(fetched, columns.first);
        fetched = columns.first + columns.count;
        for (i32 i = rows.count - new_rows; i < rows.count; i++)
          fetch_ahead(image + (rows.first + i) * in_.row_stride + begin * channels,
                      (fetched - begin) * channels);
      }
      fetch_ahead(out, channels);
      weighted_sum_in<kVectorBytes, kVectors>(out, channels, terms_, count,
                                              (i64(columns.first) - listed.first) * channels);
    }
  }

 private:
  // Along one axis, the inputs within the image that an output depends on, and the first one's tap.
  struct Reach {
    i32 first, count, tap;
  };
  static Reach reach(Axis axis, i32 output, i32 size) {
    const i32 first = max(axis.first_input(output), 0);
    return {first, min(axis.last_input(output), size - 1) - first + 1, axis.tap_for(output, first)};
  }

  i64 list_terms(const W* image, Reach rows, Reach columns) {
    i64 count = 0;
    for (i64 i = 0; i < rows.count; i++)
      for (i64 j = 0; j < columns.count; j++)
        terms_[count++] = {
            image + (rows.first + i) * in_.row_stride + (columns.first + j) * in_.channels,
            taps_[(rows.tap + i * y_.up) * x_.taps + columns.tap + j * x_.up]};
    return count;
  }

  Tensor in_;
  i32 out_width_;
  Axis x_, y_;
  W* taps_;
  Term<W>* terms_;
  Reach* columns_;
};

}  // namespace sgo::SGO_ISA
