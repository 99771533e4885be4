// upfirdn2d for any parameters: a thread sums one output, and the caches serve the overlap.
#pragma once

#include "common/device.cuh"
#include "upfirdn2d/params.h"

namespace sgo {

template <class T> SGO_INLINE void general(const Upfirdn2dParams& p) {
  using W = Wide<T>;
  const Tensor &x = p.call.x, &y = p.call.y;
  const u64 index = thread_index(kUpfirdn2dThreads);
  if (index >= p.threads) return;
  const auto at = locate<u64>(index, y.channels, y.height, y.width, p.channels_last);
  const Axis along_x = horizontal(p.call), along_y = vertical(p.call);
  const i32 left = max(along_x.first_input(at.column), 0), top = max(along_y.first_input(at.row), 0);
  const i32 right = min(along_x.last_input(at.column), i32(x.width) - 1);
  const i32 bottom = min(along_y.last_input(at.row), i32(x.height) - 1);

  const T* const plane = plane_of<const T>(x, at.image, at.channel);
  W sum = 0;
  SGO_NO_UNROLL for (i32 row = top; row <= bottom; row++) {
    const i32 tap_row = along_y.tap_for(at.row, row);
    SGO_NO_UNROLL for (i32 column = left; column <= right; column++) {
      const W weight = tap_at<W>(p.call.filter, tap_row, along_x.tap_for(at.column, column));
      sum += weight * widen(load(plane + row * x.row_stride + column * x.column_stride));
    }
  }
  const W gain = kIsSame<W, float> ? W(p.gain) : W(p.call.gain);
  plane_of<T>(y, at.image, at.channel)[at.row * y.row_stride + at.column * y.column_stride] = narrow<T>(sum * gain);
}

}  // namespace sgo
