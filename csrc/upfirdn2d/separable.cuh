// upfirdn2d with a separable 12-tap filter, up 2 or down 2, in one pass.
//
// Each thread filters a column of input vertically, straight from global memory into shared memory.
// Then the threads filter those rows horizontally, a few neighbouring outputs each.
#pragma once

#include "common/fir.cuh"
#include "upfirdn2d/params.h"

namespace sgo {

template <class T, int kUp, int kDown>
SGO_INLINE void separable(const Upfirdn2dParams& p) {
  using Tile = SeparableTile<kUp, kDown>;
  constexpr int kInRows = ((Tile::kRows - 1) * kDown + kSeparableTaps - 1) / kUp + 1;
  constexpr int kAdvance = Tile::kGroup * kDown / kUp;  // inputs from one group to the next
  constexpr int kSpan = ((Tile::kGroup - 1) * kDown + kSeparableTaps - 1) / kUp + 1;
  constexpr int kGroups = kUpfirdn2dThreads / kAdvance;  // threads to a row; the last few idle
  auto& shared = ptx::shared_memory<float[Tile::kRows][kUpfirdn2dThreads]>();

  const Tensor &x = p.call.x, &y = p.call.y;
  const Place at = locate(blockIdx.x, p.tiling);
  const i32 left = p.origin_x + at.column * Tile::kColumns, top = p.origin_y + at.row * Tile::kRows;
  const i32 in_column = (left * kDown - p.call.pad_x) / kUp + i32(threadIdx.x);
  const i32 in_top = (top * kDown - p.call.pad_y) / kUp;

  float taps[kSeparableTaps], filtered[Tile::kRows] = {};
  load_taps(taps, p.call.filter, 1);
  if (is_inside(in_column, x.width)) {
    float column[kInRows];
    load_column(column, Cursor<const T>(x, at.image, at.channel).right(in_column).down(in_top),
                in_top, x.height);
    fir<kUp, kDown>(filtered, column, taps);
  }
  SGO_UNROLL
  for (int row = 0; row < Tile::kRows; row++) shared[row][threadIdx.x] = filtered[row];
  __syncthreads();

  const i32 group = threadIdx.x % kGroups, column = left + group * Tile::kGroup;
  if (group * Tile::kGroup >= Tile::kColumns || column >= y.width) return;
  SGO_UNROLL
  for (int j = 0; j < kSeparableTaps; j++) taps[j] *= p.gain;
  const auto out = Cursor<T>(y, at.image, at.channel).right(column);
  const u32 wanted = inside_bits(column, Tile::kGroup, y.width);
  _Pragma("unroll 2") for (int done = 0; done < Tile::kRows; done += kAdvance) {
    const i32 row = done + threadIdx.x / kGroups;
    float values[round_up(kSpan, kAdvance)], sums[Tile::kGroup] = {};
    read_shared<kAdvance>(values, &shared[row][group * kAdvance]);
    fir<kUp, kDown>(sums, values, taps);
    if (is_inside(top + row, y.height))
      store_columns(out.down(top + row), wanted, sums, y.column_stride == 1);
  }
}

}  // namespace sgo
