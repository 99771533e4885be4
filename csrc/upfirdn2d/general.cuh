// upfirdn2d for any parameters: a thread sums one output, and the caches serve the overlap.
#pragma once

#include "common/memory.cuh"
#include "upfirdn2d/params.h"

namespace sgo {

template <class T>
SGO_INLINE void general(const Upfirdn2dParams& p) {
  using W = Wide<T>;
  const Tensor &x = p.call.x, &y = p.call.y;
  u64 index = thread_index(kUpfirdn2dThreads);
  const bool has_inner_channels = is_channels_last(y);
  u64 channel = has_inner_channels ? peel(index, y.channels) : 0;
  const i32 out_column = i32(peel(index, y.width)), out_row = i32(peel(index, y.height));
  if (!has_inner_channels) channel = peel(index, y.channels);
  const i64 image = index;
  if (image >= y.batch) return;

  const Axis along_x = horizontal(p.call), along_y = vertical(p.call);
  const i32 left = max(along_x.first_input(out_column), 0),
            top = max(along_y.first_input(out_row), 0);
  const i32 right = min(along_x.last_input(out_column), x.width - 1);
  const i32 bottom = min(along_y.last_input(out_row), x.height - 1);

  const T* const plane = plane_of<const T>(x, image, channel);
  W sum = 0;
  SGO_NO_UNROLL
  for (i32 row = top; row <= bottom; row++) {
    const i32 tap_row = along_y.tap_for(out_row, row);
    SGO_NO_UNROLL
    for (i32 column = left; column <= right; column++) {
      const W weight = tap_at<W>(p.call.filter, tap_row, along_x.tap_for(out_column, column));
      sum += weight * widen(load(plane + row * x.row_stride + column * x.column_stride));
    }
  }
  const W gain = kIsSame<W, float> ? W(p.gain) : W(p.call.gain);
  plane_of<T>(y, image, channel)[out_row * y.row_stride + out_column * y.column_stride] =
      narrow<T>(sum * gain);
}

}  // namespace sgo
