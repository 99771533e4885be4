// Step 1 of matrix.cuh: a warp takes a band of 16 rows of samples from the input to shared.middle.
#pragma once

#include "filtered_lrelu/band_activation.cuh"
#include "filtered_lrelu/matrix_filters.cuh"

namespace sgo {

template <class T, class S, SignMode kMode>
SGO_INLINE void walk_band(const FilteredLreluParams& p,
                          typename MatrixTile<S, kMode>::Shared& shared,
                          const FilterMatrices<T, S, kMode>& filters, const Tile& tile, i32 band,
                          i32 squares, float bias, float scale) {
  using G = MatrixTile<S, kMode>;
  using F = FilterMatrices<T, S, kMode>;
  constexpr int kUp = G::kUp, kSquares = G::kSquares;

  // The rows of registers 0 and 2 (upper) and 1 and 3 (lower), within the tile.
  const i32 upper = G::kUpFull ? band / 2 * 32 + band % 2 + 2 * lane_g() : band * 16 + 2 * lane_g();
  const i32 rows[2] = {upper, upper + (G::kUpFull ? 16 : 1)};
  const i32 in_row =
      G::kUpFull ? band / 2 * 16 + divide_up(band % 2 + filters.phase_y(), kUp) : band * 16 / kUp;
  const BandActivation<T, kMode, kSquares> activation(p, tile, rows, scale);

  u32 columns[G::kInColumns / 8][2];  // vertically upsampled, eight at a time
  const u32 one = both<T>(gain_after(p.call));
  Product<T> groups[F::kGroups];
  repeat_while<kSquares>([&](auto turn) {
    constexpr int square = decltype(turn)::kIs, input = square / F::kSquaresPerInput;
    Product<T> halves[2];
    if constexpr (G::kUpFull) {
      SGO_UNROLL
      for (int k = 0; k < kTapsPerPhase; k++) {
        Left inputs;
        ptx::load_matrices(inputs.r, square_at(shared.input + in_row + k, 8 * input));
        SGO_UNROLL
        for (int half = 0; half < 2; half++) halves[half].add(inputs, filters.up_x[k][half]);
      }
    } else {
      if constexpr (square % F::kSquaresPerInput == 0 && (input == 0 || input % 2 == 1)) {
        const int next = input == 0 ? 0 : input + 1;
        u32 inputs[4];
        ptx::load_transposed_matrices(inputs, square_at(shared.input + in_row, 8 * next));
        SGO_UNROLL
        for (int k = 0; k < 2 && next + k < G::kInColumns / 8; k++) {
          Product<T> product;
          if constexpr (kMode != kReadSigns)
            product = {{bias * filters.ones.v[0], bias * filters.ones.v[1],
                        bias * filters.ones.v[2], bias * filters.ones.v[3]}};
          product.add(filters.up_y, {{inputs[2 * k], inputs[2 * k + 1]}});
          SGO_UNROLL
          for (int half = 0; half < 2; half++)
            columns[next + k][half] = product.rounded(half, filters.early_gain);
        }
      }
      // An operand's registers must be consecutive, and each eight is part of two. Multiplying by
      // a 1 that it can't see keeps the assembler from copying the whole operand for every
      // product.
      const Left inputs{{times<T>(columns[input][0], one), times<T>(columns[input][1], one),
                         columns[input + 1][0], columns[input + 1][1]}};
      SGO_UNROLL
      for (int half = 0; half < 2; half++)
        halves[half].add(inputs, filters.up_x[square % F::kSquaresPerInput][half]);
    }
    Left samples{
        {halves[0].rounded(0), halves[0].rounded(1), halves[1].rounded(0), halves[1].rounded(1)}};
    activation.apply(samples, square);

    const auto middle = [&](int half) {
      return shared.middle[u32(rows[half]) % G::kParts][u32(rows[half]) / G::kParts] + lane_t();
    };
    if constexpr (G::kDownFull) {
      SGO_UNROLL
      for (int r = 0; r < 4; r++) middle(r % 2)[8 * square + r / 2 * 4] = samples.r[r];
    } else {
      SGO_UNROLL
      for (int group = 0; group < F::kGroups; group++) {
        const int k = square - group * F::kSquaresPerGroup;
        if (!is_inside(k, F::kGroupReach)) continue;
        groups[group].add(samples, filters.down_x[0][k]);
        // The last group may lack a square, but the outputs within the tile don't need it.
        if (k == F::kGroupReach - 1 || square == kSquares - 1) SGO_UNROLL
        for (int half = 0; half < 2; half++) middle(half)[4 * group] = groups[group].rounded(half);
      }
    }
    // Narrow tiles stop early, but each test keeps the work on neighbouring squares apart.
    return (square != 1 && square != 3) || square + 1 < squares;
  });
}

}  // namespace sgo
