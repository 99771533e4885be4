// How a launcher splits a result into tiles, which blocks or threads then find by their index.
#pragma once

#include "common/tensors.h"

namespace sgo {

constexpr int kWarpSize = 32;
constexpr i64 kMaxTiles = 0x7fffffff;

// Division of numbers below 2^31 as a multiplication and a shift (Granlund and Montgomery).
struct Divisor {
  u32 value, multiplier, shift;
};

SGO_INLINE Divisor make_divisor(u32 value) {
  u32 shift = 0;
  while (1ull << shift < value) shift++;
  return {value, u32((((1ull << shift) - value) << 32) / value + 1), shift};
}

// From the fastest-running index to the slowest, which is the image. One of the two channel counts
// is 1, so that consecutive tiles are neighbours in memory and share cache lines.
struct Tiling {
  Divisor inner_channels, columns, rows, outer_channels;
  i64 count;  // beyond kMaxTiles the rest means nothing
};

SGO_INLINE Tiling make_tiling(const Tensor& y, i64 channels, i32 rows, i32 columns) {
  const bool is_inner = is_channels_last(y);
  const u32 cut = u32(min(channels, kMaxTiles));
  return {make_divisor(is_inner ? cut : 1), make_divisor(columns), make_divisor(rows),
          make_divisor(is_inner ? 1 : cut), y.batch * channels * rows * columns};
}

// Whether a step along a row or a column fits 32 bits, in bytes. The tuned kernels need that.
SGO_INLINE bool has_short_strides(const Tensor& tensor) {
  return max(tensor.row_stride, tensor.column_stride) < 1 << 28;
}

}  // namespace sgo
