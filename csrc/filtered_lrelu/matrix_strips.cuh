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
  SGO_INLINE u32* output_row(u32 row) const {
    const i32 band = warp * G::kDown + G::kDown - 1;
    return G::kDownFull ? shared.middle[row % 4][band * 4 + row / 4]
                        : shared.middle[row / 8][band * 8 + row % 8];
  }

  SGO_INLINE void keep_output(i32 row, i32 group, const Product<T>& product, int half) {
    output_row(row)[4 * group + lane_t()] = product.rounded(half, filters.late_gain);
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
    for (int i = 0; i < 2 * F::kGroups; i++)
      keep_output(i % 2 * 8 + lane_g(), i / 2, products[i / 2], i % 2);
  }

  // Loads from shared memory are the limit here, so each serves four products: a square feeds two
  // groups, and a row of samples two rows of outputs. For that, lane group g has outputs 2g and
  // 2g + 1, and the upper and lower halves of a matrix are the tile's left and right halves.
  SGO_INLINE void downsample_fully(i32 squares) {
    constexpr int kHalf = F::kGroups / 2;
    const u32* const first =
        &shared.middle[0][8 * warp + lane() % 8][lane() / 8 % 2 * 8 * kHalf + lane() / 16 * 4];
    Product<T> groups[kHalf][2];
    repeat_while<kHalf + 1>([&](auto turn) {
      constexpr int square = decltype(turn)::kIs;
      SGO_UNROLL
      for (int row = 0; row < F::kDownRows + 2; row++) {
        Left samples;
        ptx::load_matrices(
            samples.r, first + (row % 4 * G::kMiddleRows + row / 4) * G::kMiddlePitch + 8 * square);
        SGO_UNROLL
        for (int i = 0; i < 4; i++) {
          const int reach = i / 2, odd = i % 2;
          if (is_inside(square - reach, kHalf) && is_inside(row - 2 * odd, F::kDownRows))
            groups[square - reach][odd].add(samples, filters.down_x[row - 2 * odd][reach]);
        }
      }
      if constexpr (square > 0) {
        __syncwarp();
        SGO_UNROLL
        for (int i = 0; i < 4; i++)
          keep_output(2 * lane_g() + i % 2, square - 1 + i / 2 * kHalf, groups[square - 1][i % 2],
                      i / 2);
      }
      return square == 0 || square + 1 < squares;
    });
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
        store_row(output_row(i)[lane()]);
      }
    } else {
      const u32 unscale = both<T>(is_retry ? 1 / kRetryScale : 1);
      SGO_NO_UNROLL
      for (u32 i = 0; i < u32(rows); i++) store_row(times<T>(output_row(i)[lane()], unscale));
    }
    return (zeros & 0x7fff7fffu) == 0;
  }
};

}  // namespace sgo
