// Brings a tile's input into shared memory, for the tensor-core kernel.
#pragma once

#include "common/fragments.cuh"
#include "filtered_lrelu/tile.cuh"

namespace sgo {

template <class T, class G>
struct MatrixInput {
  const FilteredLreluCall& call;
  typename G::Shared& shared;
  const i32 warp;
  static constexpr int kRows = G::kInRows / kLreluWarps;
  u32 held[kHasAsyncCopies ? 1 : kRows];  // without such copies, the input waits in registers

  // Where the tile's input starts in x.
  SGO_INLINE i32 left_of(const Tile& tile) const {
    return floor_divide(tile.sample_left - call.pad_x, 2 * G::kUp) * 2;
  }
  SGO_INLINE i32 top_of(const Tile& tile) const {
    return floor_divide(tile.sample_top - call.pad_y, G::kUp);
  }

  // A warp takes whole rows, a pair of columns to a lane. The bias is added later, so padding is
  // -bias.
  SGO_INLINE void fetch(const Tile& tile, float bias) {
    if (kHasAsyncCopies && 2 * lane() >= G::kInColumns) return;
    const Tensor& x = call.x;
    const i32 column = left_of(tile) + 2 * lane();
    const i32 top = top_of(tile) + warp * kRows;
    const i32 height = is_inside(column, x.width) && 2 * lane() < G::kInColumns ? x.height : 0;
    const Cursor<const T> first = tile.cursor<const T>(x, column, top);
    const auto source = [&](int i) {
      // In unsigned arithmetic, an address takes one instruction.
      return first.template as<const u8>() + u64(u32(first.row_bytes)) * u32(i);
    };
    const u32 padding = both<T>(-bias);
    if constexpr (kHasAsyncCopies) {
      const auto copy = [&](int i) {
        ptx::copy_async(&shared.input[warp * kRows][lane()], i * G::kInPitch, source(i));
      };
      if (top >= 0 && top + kRows <= height) {
        SGO_UNROLL
        for (int i = 0; i < kRows; i++) copy(i);
        return;
      }
      const i32 begin = min(max(-top, 0), kRows), end = max(min(height - top, kRows), begin);
      SGO_NO_UNROLL
      for (i32 i = begin; i < end; i++) copy(i);
      SGO_UNROLL
      for (int i = 0; i < kRows; i++)
        if (!is_inside(i - begin, end - begin)) shared.input[warp * kRows + i][lane()] = padding;
    } else {
      SGO_UNROLL
      for (int i = 0; i < kRows; i++)
        ptx::load_if(is_inside(top + i, height), held[i] = padding, source(i));
    }
  }

  SGO_INLINE void finish_fetch() {
    ptx::wait_for_copies();
    if (kHasAsyncCopies || 2 * lane() >= G::kInColumns) return;
    SGO_UNROLL
    for (int i = 0; i < kRows; i++) shared.input[warp * kRows + i][lane()] = held[i];
  }

  SGO_INLINE void scale_by(float scale) {
    u32* const pairs = shared.input[0];
    SGO_NO_UNROLL
    for (i32 i = threadIdx.x; i < G::kInRows * G::kInPitch; i += kLreluThreads)
      pairs[i] = times<T>(pairs[i], both<T>(scale));
    __syncthreads();
  }

  // Whether the tile has padding, and 16 bits can't hold the -bias that it needs.
  SGO_INLINE bool has_inexact_padding(const Tile& tile, float bias) const {
    if (!call.bias_is_wide || widen(narrow<T>(bias)) == bias) return false;
    const i32 left = left_of(tile), top = top_of(tile);
    return min(left, top) < 0 || left + G::kInColumns > call.x.width ||
           top + G::kInRows > call.x.height;
  }

  // For such a tile: adds the bias now, scales, and makes the padding zero.
  SGO_INLINE void add_bias(const Tile& tile, float bias, float scale) {
    const bool is_column_inside = is_inside(left_of(tile) + 2 * lane(), call.x.width);
    SGO_NO_UNROLL
    for (i32 row = warp; row < G::kInRows && 2 * lane() < G::kInColumns; row += kLreluWarps) {
      u32& pair = shared.input[row][lane()];
      const u32 biased = Pairs<T>::pack((widen_half_of<T>(pair, 0) + bias) * scale,
                                        (widen_half_of<T>(pair, 1) + bias) * scale);
      pair = is_column_inside && is_inside(top_of(tile) + row, call.x.height) ? biased : 0;
    }
    __syncthreads();
  }
};

}  // namespace sgo
