// Reading the tensors and filters of api.h.
#pragma once

#include "common/dtypes.h"

namespace sgo {

template <class T>
SGO_INLINE T* plane_of(const Tensor& tensor, i64 image, i64 channel) {
  return reinterpret_cast<T*>(tensor.data) + image * tensor.batch_stride +
         channel * tensor.channel_stride;
}

SGO_INLINE bool is_empty(const Tensor& tensor) { return tensor.batch == 0 || tensor.channels == 0; }

SGO_INLINE bool is_channels_last(const Tensor& tensor) {
  return tensor.channel_stride == 1 && tensor.column_stride > 1;
}

// Tap `index` of `count` consecutive ones, in the order in which they meet the samples.
template <class W>
SGO_INLINE W tap(const Filter& filter, i32 index, i32 count) {
  if (!filter.data) return 1;
  return reinterpret_cast<const W*>(filter.data)[filter.flip ? index : count - 1 - index];
}

// The same for the whole two-dimensional filter.
template <class W>
SGO_INLINE W tap_at(const Filter& filter, i32 row, i32 column) {
  if (filter.is_separable)
    return tap<W>(filter, row, filter.width) * tap<W>(filter, column, filter.width);
  return tap<W>(filter, row * filter.width + column, filter.height * filter.width);
}

// One axis of a resampling. Output o is the sum over j of tap[j] * z[o * down + j - pad], where z
// is the input with up - 1 zeros after each sample.
struct Axis {
  i32 up, down, pad, taps;

  SGO_INLINE i32 first_input(i32 output) const { return ceil_divide(output * down - pad, up); }
  SGO_INLINE i32 last_input(i32 output) const {
    return floor_divide(output * down - pad + taps - 1, up);
  }
  SGO_INLINE i32 tap_for(i32 output, i32 input) const { return input * up + pad - output * down; }
};

}  // namespace sgo
