// upfirdn2d with a separable 12-tap filter, up 2 or down 2, in one pass.
//
// Each thread filters a column of input vertically, straight from global memory into shared memory.
// Then the threads filter those rows horizontally, a few neighbouring outputs each.
#pragma once

#include "common/device.cuh"
#include "upfirdn2d/params.h"

namespace sgo {

template <class T, int kUp, int kDown> SGO_INLINE void separable(const Upfirdn2dParams& p) {
  using Tile = SeparableTile<kUp, kDown>;
  constexpr int kInRows = ((Tile::kRows - 1) * kDown + kSeparableTaps - 1) / kUp + 1;
  constexpr int kAdvance = Tile::kGroup * kDown / kUp;  // inputs from one group to the next
  constexpr int kSpan = ((Tile::kGroup - 1) * kDown + kSeparableTaps - 1) / kUp + 1;
  constexpr int kGroups = kUpfirdn2dThreads / kAdvance;  // threads to a row; the last few idle
  auto& shared = ptx::shared_memory<float[Tile::kRows][kUpfirdn2dThreads]>();

  const Tensor &x = p.call.x, &y = p.call.y;
  const auto at = locate<u32>(blockIdx.x, u32(y.channels), p.tiles_y, p.tiles_x, p.channels_last);
  const i32 left = p.origin_x + at.column * Tile::kColumns, top = p.origin_y + at.row * Tile::kRows;
  const i32 in_column = (left * kDown - p.call.pad_x) / kUp + i32(threadIdx.x);
  const i32 in_top = (top * kDown - p.call.pad_y) / kUp;

  float taps[kSeparableTaps], filtered[Tile::kRows] = {};
  load_taps(taps, p.call.filter, 1);
  if (is_inside(in_column, i32(x.width))) {
    const T* const in = plane_of<const T>(x, at.image, at.channel) + in_top * x.row_stride + in_column * x.column_stride;
    float column[kInRows];
    load_column(column, in, x.row_stride, in_top, i32(x.height), 0);
    fir<kUp, kDown>(filtered, column, taps);
  }
  SGO_UNROLL for (int row = 0; row < Tile::kRows; row++) shared[row][threadIdx.x] = filtered[row];
  __syncthreads();

  const i32 group = threadIdx.x % kGroups, column = left + group * Tile::kGroup;
  if (group * Tile::kGroup >= Tile::kColumns || column >= y.width) return;
  SGO_UNROLL for (int j = 0; j < kSeparableTaps; j++) taps[j] *= p.gain;
  T* const out = plane_of<T>(y, at.image, at.channel);
  _Pragma("unroll 4") for (int done = 0; done < Tile::kRows; done += kAdvance) {
    const i32 row = done + threadIdx.x / kGroups;
    float values[round_up(kSpan, kAdvance)], sums[Tile::kGroup] = {};
    read_shared<kAdvance>(values, &shared[row][group * kAdvance]);
    fir<kUp, kDown>(sums, values, taps);
    if (is_inside(top + row, i32(y.height)))
      store_columns(out + (top + row) * y.row_stride, column, i32(y.width), y.column_stride, sums);
  }
}

}  // namespace sgo
