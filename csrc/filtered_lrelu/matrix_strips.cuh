// Step 2 of matrix.cuh: a warp takes a strip of 16 output rows from shared.middle to the result.
#pragma once

#include "filtered_lrelu/matrix_filters.cuh"
#include "filtered_lrelu/tile.cuh"

namespace sgo {

// A float16 tile whose result is not finite is done again with its input scaled by kRetryScale, in
// case only an intermediate overflowed.
template <class T>
constexpr bool kMayOverflow = kIsSame<T, Float16>;
constexpr float kRetryScale = 1.0f / 256;

template <class T, class S, SignMode kMode>
struct Strip {
  using G = MatrixTile<S, kMode>;
  using F = FilterMatrices<T, S, kMode>;

  const FilteredLreluCall& call;
  typename G::Shared& shared;
  const F& filters;
  const i32 warp;

  // A strip's outputs pass through its last own band, which no other strip reads.
  SGO_INLINE u32* output_row(i32 half, i32 row) const {
    return shared.middle[half][(warp * G::kDown + G::kDown - 1) * 8 + row];
  }

  SGO_INLINE void keep_output(i32 group, const Product<T>& product) {
    SGO_UNROLL
    for (int half = 0; half < 2; half++)
      output_row(half, lane_g())[4 * group + lane_t()] = product.rounded(half, filters.late_gain);
  }

  SGO_INLINE void downsample_vertically(i32 bands) {
    Product<T> products[F::kGroups];
    SGO_UNROLL
    for (int k = 0; k < F::kStripReach; k++) {
      const i32 band = warp * G::kDown + k;
      if (k > 0 && band >= bands) break;
      SGO_UNROLL
      for (int group = 0; group < F::kGroups; group += 2) {
        u32 samples[4];
        ptx::load_transposed_matrices(
            samples,
            &shared.middle[lane() / 8 % 2][band * 8 + lane() % 8][4 * group + lane() / 16 * 4]);
        SGO_UNROLL
        for (int i = 0; i < 2 && group + i < F::kGroups; i++)
          products[group + i].add(filters.down_y[k], {{samples[2 * i], samples[2 * i + 1]}});
      }
    }
    __syncwarp();
    SGO_UNROLL
    for (int group = 0; group < F::kGroups; group++) keep_output(group, products[group]);
  }

  // A square, shifted down by each row of the filter, feeds two groups.
  SGO_INLINE void downsample_fully(i32 squares) {
    Product<T> previous;
    SGO_NO_UNROLL
    for (i32 square = 0; square < squares; square++) {
      Product<T> current;
      SGO_UNROLL
      for (int row = 0; row < F::kDownRows; row++) {
        Left samples;
        ptx::load_matrices(samples.r,
                           square_at(shared.middle[row % 2] + 16 * warp + row / 2, 16 * square));
        current.add(samples, filters.down_x[row][0]);
        previous.add(samples, filters.down_x[row][1]);
      }
      __syncwarp();
      if (square > 0) keep_output(square - 1, previous);
      previous = current;
    }
  }

  // Returns whether all that this thread stored is finite.
  SGO_INLINE bool store(const Tile& tile, bool is_retry) const {
    __syncwarp();
    if (2 * lane() >= tile.width) return true;
    Cursor<T> out = tile.cursor<T>(call.y, tile.left + 2 * lane(), tile.top + 16 * warp);
    u32 zeros = 0;  // until something is not finite
    const auto store_row = [&](u32 pair) {
      store_if(true, out.template as<u32>(), pair);
      out = out.down(1);
      if (kMayOverflow<T>) zeros = Pairs<T>::fma(pair, 0, zeros);
    };
    // Strips of whole tiles have 16 or kTail rows, and are stored without a test for each.
    constexpr int kTail = G::kHeight % 16;
    const i32 rows = min(tile.height - 16 * warp, 16);
    if (!is_retry && (rows == 16 || rows == kTail)) {
      SGO_UNROLL
      for (int i = 0; i < 16; i++) {
        if (i == kTail && rows == kTail) break;
        store_row(output_row(i / 8, i % 8)[lane()]);
      }
    } else {
      const u32 unscale = both<T>(is_retry ? 1 / kRetryScale : 1);
      SGO_NO_UNROLL
      for (u32 i = 0; i < u32(rows); i++)
        store_row(times<T>(output_row(i / 8, i % 8)[lane()], unscale));
    }
    return (zeros & 0x7fff7fffu) == 0;
  }
};

}  // namespace sgo
