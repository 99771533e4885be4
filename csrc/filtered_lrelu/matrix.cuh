// filtered_lrelu for StyleGAN3's filters on 16-bit images, on tensor cores (sm_80 and newer).
//
// Filtering along an axis is a product with a banded matrix; a full filter is a sum of such
// products, one for each of its rows. Sums are float32, and each product's result is rounded to 16
// bits.
// 1. Each warp walks along bands of 16 rows, a square of 16 x 16 samples at a time: up vertically,
//    up horizontally, activation, down horizontally. The samples stay in registers.
// 2. Each warp downsamples a strip of 16 output rows vertically (a full filter does both axes here)
//    and stores it along rows. Meanwhile the next tile's input arrives in shared memory.
//
// Within a square we are free to number rows and columns as we like. Rows 0-7 are the even ones,
// which keeps shared memory free of bank conflicts, and a lane has four neighbouring columns, which
// makes one byte of the sign record.
#pragma once

#include "filtered_lrelu/band_activation.cuh"

namespace sgo {

template <class T, class S, SignMode kMode>
class Matrix {
  using G = MatrixTile<S, kMode>;
  using P = Pairs<T>;
  static constexpr int kUp = G::kUp, kDown = G::kDown, kSquares = G::kSquares;
  static constexpr int kWarps = kLreluThreads / kWarpSize;
  static constexpr int kSquaresPerInput = kUp / 2;  // that share 16 columns of input
  static constexpr int kUpMatrices = G::kUpFull ? kTapsPerPhase : kSquaresPerInput;
  static constexpr int kDownRows = G::kDownFull ? G::kDownTaps : 1;
  // Eight output columns start every kSquaresPerGroup squares, and depend on kGroupReach of them.
  static constexpr int kGroups = divide_up(G::kWidth, 8), kSquaresPerGroup = kDown / 2,
                       kGroupReach = kDown;
  // Sixteen output rows start every kDown bands, and depend on kStripReach of them.
  static constexpr int kStripReach = divide_up(15 * kDown + G::kDownTaps, 16);
  // A float16 tile whose result is not finite is done again with its input scaled by this, in case
  // only an intermediate overflowed.
  static constexpr bool kMayOverflow = kIsSame<T, Float16>;
  static constexpr float kRetryScale = 1.0f / 256;

 public:
  SGO_INLINE explicit Matrix(const FilteredLreluParams& params)
      : p(params),
        call(params.call),
        shared(ptx::shared_memory<typename G::Shared>()),
        warp(warp_index()) {
    static_assert(G::kWidth * kDown % (2 * kUp) == 0 && G::kHeight * kDown % kUp == 0,
                  "tiles must share their phases");
    make_matrices();
  }

  SGO_INLINE void run() {
    // Blocks that run together take neighbouring tiles, which then meet in the cache: both the
    // input that they share, and the sectors of the result that each writes only in part.
    u32 next = blockIdx.x;
    const u32 step = gridDim.x, end = u32(p.tiling.count);
    Tile tile(p, next);
    float bias = 0, scale = 1;
    // The first round, and one that goes back for a retry, only fetch.
    SGO_NO_UNROLL
    for (bool has_input = false;;) {
      const i32 bands = divide_up((tile.height - 1) * kDown + G::kDownTaps, 16);
      const i32 squares =
          min((divide_up(tile.width, 8) - 1) * kSquaresPerGroup + kGroupReach, kSquares);
      if (has_input) {
        if (kMayOverflow && scale != 1) scale_input(scale);
        // With a full up filter, two bands share 32 rows.
        SGO_NO_UNROLL
        for (i32 band = warp; band < round_up(bands, G::kUpFull ? 2 : 1); band += kWarps)
          walk_band(tile, band, squares, bias * scale, scale);
      }
      __syncthreads();

      const Tile coming(p, min(next, end - 1));
      if (kMode != kReadSigns) bias = coming.bias<T>(call);
      if (next < end) fetch_input(coming, bias);
      bool is_finite = true;
      if (has_input && 16 * warp < tile.height) {
        if constexpr (G::kDownFull)
          downsample_fully(squares);
        else
          downsample_vertically(bands);
        is_finite = store_strip(tile, kMayOverflow && scale != 1);
      }
      ptx::wait_for_copies();

      const bool must_retry = __syncthreads_or(kMayOverflow && scale == 1 && !is_finite);
      // The vote tells the compiler that all lanes agree, so the tile's place is worked out once.
      if (kMayOverflow && __any_sync(kAllLanes, must_retry)) {
        next -= step, scale = kRetryScale, has_input = false;
        continue;
      }
      if (next >= end) return;
      if (has_input) scale = 1;
      next += step, tile = coming, has_input = true;
    }
  }

 private:
  // Where row or column i of a square's matrix lies in the square.
  static SGO_INLINE i32 row_of(i32 i) { return i % 8 * 2 + i / 8; }
  static SGO_INLINE i32 column_of(i32 i) { return i % 8 / 2 * 4 + i / 8 * 2 + i % 2; }

  // The tile's first sample lies this far after its first input. Pairs of columns must be aligned.
  SGO_INLINE i32 phase_x() const { return modulo(-call.pad_x, 2 * kUp); }
  SGO_INLINE i32 phase_y() const { return modulo(-call.pad_y, kUp); }

  // Rounding the taps changes a filter's sum, much the same in every layer, and over a network that
  // adds up. So this also finds the factor that restores the sum, where that is not near zero.
  template <int kRows>
  SGO_INLINE void pad_taps(u16 (&padded)[kRows][G::kPaddedTaps], float& correction,
                           const Filter& filter, i32 taps, float scale) {
    static_assert(G::kPaddedTaps == kLreluThreads, "a thread takes one column");
    static_assert(G::kMargin % kWarpSize + max(G::kUpTaps, G::kDownTaps) <= kWarpSize,
                  "one warp has the taps");
    const i32 j = i32(threadIdx.x) - G::kMargin, direction = filter.flip ? 1 : -1;
    const float* const first =
        reinterpret_cast<const float*>(filter.data) + (filter.flip ? j : kRows * taps - 1 - j);
    float sum = 0, lost = 0, size = 0;
    SGO_UNROLL
    for (int row = 0; row < kRows; row++) {
      const float exact =
          scale *
          load_if(is_inside(j, taps), ptx::advance(first, row * taps * sizeof(float), direction));
      const T rounded = narrow<T>(exact);
      padded[row][threadIdx.x] = rounded.bits;
      sum += exact, lost += exact - widen(rounded), size += magnitude(exact);
    }
    if (warp != G::kMargin / kWarpSize) return;
    sum = warp_sum(sum), lost = warp_sum(lost), size = warp_sum(size);
    const float factor = 4 * magnitude(sum) > size ? 1 + __fdividef(lost, sum) : 1;
    if (j == 0) correction = kRows > 1 ? factor : factor * factor;
  }

  SGO_INLINE void make_matrices() {
    auto& taps = shared.taps;
    pad_taps(taps.up, taps.corrections[0], call.up_filter, G::kUpTaps,
             G::kUpFull ? kUp * kUp : kUp);
    pad_taps(taps.down, taps.corrections[1], call.down_filter, G::kDownTaps, 1);
    __syncthreads();
    // The activation's gain goes before the clamp, if there is one. The down filter's correction
    // joins it, which saves a step, unless that would move the clamp that a record describes.
    const float gain = p.gain_before * (1.0f / (kUp * kUp)) * taps.corrections[0];
    early_gain = kMode == kReadSigns ? 1 : kMode == kWriteSigns ? gain : gain * taps.corrections[1];
    late_gain = kMode == kNoSigns      ? 1
                : kMode == kWriteSigns ? taps.corrections[1]
                                       : gain * taps.corrections[1];
    const auto up = [&](i32 row, i32 j) { return taps.up[row][G::kMargin + j]; };
    const auto down = [&](i32 row, i32 j) { return taps.down[row][G::kMargin + j]; };

    if constexpr (!G::kUpFull)
      up_y = Left::make(
          [&](i32 sample, i32 input) { return up(0, input * kUp - row_of(sample) - phase_y()); });
    if constexpr (kMode != kReadSigns) ones.add(up_y, {{both<T>(1), both<T>(1)}});
    SGO_UNROLL
    for (int k = 0; k < kUpMatrices; k++) {
      // A warp's bands all have the same parity, so they meet the same rows of a full filter.
      const i32 row = G::kUpFull ? k * kUp + (warp + phase_y()) % kUp : 0,
                shift = G::kUpFull ? 0 : 16 * k;
      SGO_UNROLL
      for (int half = 0; half < 2; half++)
        up_x[k][half] = Right::make([&](i32 input, i32 sample) {
          return up(row, input * kUp - shift - column_of(8 * half + sample) - phase_x());
        });
    }
    SGO_UNROLL
    for (int row = 0; row < kDownRows; row++) {
      SGO_UNROLL
      for (int k = 0; k < kGroupReach; k++)
        down_x[row][k] = Right::make([&](i32 sample, i32 output) {
          return down(row, 16 * k + column_of(sample) - output * kDown);
        });
    }
    if constexpr (!G::kDownFull) {
      SGO_UNROLL
      for (int k = 0; k < kStripReach; k++)
        down_y[k] = Left::make([&](i32 output, i32 sample) {
          return down(0, min(16 * k + row_of(sample) - output * kDown, G::kDownTaps));
        });
    }
  }

  // A warp takes whole rows, a pair of columns to a lane. The bias is added later, so padding is
  // -bias.
  SGO_INLINE void fetch_input(const Tile& tile, float bias) {
    constexpr int kRows = G::kInRows / kWarps;
    if (2 * lane() >= G::kInColumns) return;
    const Tensor& x = call.x;
    const i32 column = floor_divide(tile.sample_left - call.pad_x, 2 * kUp) * 2 + 2 * lane();
    const i32 top = floor_divide(tile.sample_top - call.pad_y, kUp) + warp * kRows;
    const i32 height = is_inside(column, x.width) ? x.height : 0;
    const Cursor<const T> first = tile.cursor<const T>(x, column, top);
    const auto copy = [&](int i) {
      // In unsigned arithmetic, an address takes one instruction.
      const u8* const from = first.template as<const u8>() + u64(u32(first.row_bytes)) * u32(i);
      ptx::copy_async(&shared.input[warp * kRows][lane()], i * G::kInPitch, from);
    };

    if (top >= 0 && top + kRows <= height) {
      SGO_UNROLL
      for (int i = 0; i < kRows; i++) copy(i);
      return;
    }
    const i32 begin = min(max(-top, 0), kRows), end = max(min(height - top, kRows), begin);
    const u32 padding = both<T>(-bias);
    SGO_NO_UNROLL
    for (i32 i = begin; i < end; i++) copy(i);
    SGO_UNROLL
    for (int i = 0; i < kRows; i++)
      if (!is_inside(i - begin, end - begin)) shared.input[warp * kRows + i][lane()] = padding;
  }

  SGO_INLINE void scale_input(float scale) {
    u32* const pairs = shared.input[0];
    SGO_NO_UNROLL
    for (i32 i = threadIdx.x; i < G::kInRows * G::kInPitch; i += kLreluThreads)
      pairs[i] = times<T>(pairs[i], both<T>(scale));
    __syncthreads();
  }

  // Sixteen rows by sixteen columns of a shared array, as the address that this lane gives.
  template <int kPitch>
  static SGO_INLINE const u32* square_at(const u32 (*rows)[kPitch], i32 column) {
    return &rows[lane() % 16][column / 2 + lane() / 16 * 4];
  }

  SGO_INLINE void walk_band(const Tile& tile, i32 band, i32 squares, float bias, float scale) {
    // The rows of registers 0 and 2 (upper) and 1 and 3 (lower), within the tile.
    const i32 upper =
        G::kUpFull ? band / 2 * 32 + band % 2 + 2 * lane_g() : band * 16 + 2 * lane_g();
    const i32 rows[2] = {upper, upper + (G::kUpFull ? 16 : 1)};
    const i32 in_row =
        G::kUpFull ? band / 2 * 16 + divide_up(band % 2 + phase_y(), kUp) : band * 16 / kUp;
    const BandActivation<T, kMode, kSquares> activation(p, tile, rows, scale);

    u32 columns[G::kInColumns / 8][2];  // vertically upsampled, eight at a time
    const u32 one = both<T>(gain_after(call));
    Product<T> groups[kGroups];
    repeat_while<kSquares>([&](auto turn) {
      constexpr int square = decltype(turn)::kIs, input = square / kSquaresPerInput;
      Product<T> halves[2];
      if constexpr (G::kUpFull) {
        SGO_UNROLL
        for (int k = 0; k < kTapsPerPhase; k++) {
          Left inputs;
          ptx::load_matrices(inputs.r, square_at(shared.input + in_row + k, 8 * input));
          SGO_UNROLL
          for (int half = 0; half < 2; half++) halves[half].add(inputs, up_x[k][half]);
        }
      } else {
        if constexpr (square % kSquaresPerInput == 0 && (input == 0 || input % 2 == 1)) {
          const int next = input == 0 ? 0 : input + 1;
          u32 inputs[4];
          ptx::load_transposed_matrices(inputs, square_at(shared.input + in_row, 8 * next));
          SGO_UNROLL
          for (int k = 0; k < 2 && next + k < G::kInColumns / 8; k++) {
            Product<T> product;
            if constexpr (kMode != kReadSigns)
              product = {{bias * ones.v[0], bias * ones.v[1], bias * ones.v[2], bias * ones.v[3]}};
            product.add(up_y, {{inputs[2 * k], inputs[2 * k + 1]}});
            SGO_UNROLL
            for (int half = 0; half < 2; half++)
              columns[next + k][half] = product.rounded(half, early_gain);
          }
        }
        // An operand's registers must be consecutive, and each eight is part of two. Multiplying by
        // a 1 that it can't see keeps the assembler from copying the whole operand for every
        // product.
        const Left inputs{{times<T>(columns[input][0], one), times<T>(columns[input][1], one),
                           columns[input + 1][0], columns[input + 1][1]}};
        SGO_UNROLL
        for (int half = 0; half < 2; half++)
          halves[half].add(inputs, up_x[square % kSquaresPerInput][half]);
      }
      Left samples{
          {halves[0].rounded(0), halves[0].rounded(1), halves[1].rounded(0), halves[1].rounded(1)}};
      activation.apply(samples, square);

      const auto middle = [&](int half) {
        return shared.middle[rows[half] % 2][rows[half] / 2] + lane_t();
      };
      if constexpr (G::kDownFull) {
        SGO_UNROLL
        for (int r = 0; r < 4; r++) middle(r % 2)[8 * square + r / 2 * 4] = samples.r[r];
      } else {
        SGO_UNROLL
        for (int group = 0; group < kGroups; group++) {
          const int k = square - group * kSquaresPerGroup;
          if (!is_inside(k, kGroupReach)) continue;
          groups[group].add(samples, down_x[0][k]);
          // The last group may lack a square, but the outputs within the tile don't need it.
          if (k == kGroupReach - 1 || square == kSquares - 1) SGO_UNROLL
          for (int half = 0; half < 2; half++)
            middle(half)[4 * group] = groups[group].rounded(half);
        }
      }
      // Narrow tiles stop early, but each test keeps the work on neighbouring squares apart.
      return (square != 1 && square != 3) || square + 1 < squares;
    });
  }

  // A strip's outputs pass through its last own band, which no other strip reads.
  SGO_INLINE u32* output_row(i32 half, i32 row) const {
    return shared.middle[half][(warp * kDown + kDown - 1) * 8 + row];
  }

  SGO_INLINE void keep_output(i32 group, const Product<T>& product) {
    SGO_UNROLL
    for (int half = 0; half < 2; half++)
      output_row(half, lane_g())[4 * group + lane_t()] = product.rounded(half, late_gain);
  }

  SGO_INLINE void downsample_vertically(i32 bands) {
    Product<T> products[kGroups];
    SGO_UNROLL
    for (int k = 0; k < kStripReach; k++) {
      const i32 band = warp * kDown + k;
      if (k > 0 && band >= bands) break;
      SGO_UNROLL
      for (int group = 0; group < kGroups; group += 2) {
        u32 samples[4];
        ptx::load_transposed_matrices(
            samples,
            &shared.middle[lane() / 8 % 2][band * 8 + lane() % 8][4 * group + lane() / 16 * 4]);
        SGO_UNROLL
        for (int i = 0; i < 2 && group + i < kGroups; i++)
          products[group + i].add(down_y[k], {{samples[2 * i], samples[2 * i + 1]}});
      }
    }
    __syncwarp();
    SGO_UNROLL
    for (int group = 0; group < kGroups; group++) keep_output(group, products[group]);
  }

  // A square, shifted down by each row of the filter, feeds two groups.
  SGO_INLINE void downsample_fully(i32 squares) {
    Product<T> previous;
    SGO_NO_UNROLL
    for (i32 square = 0; square < squares; square++) {
      Product<T> current;
      SGO_UNROLL
      for (int row = 0; row < kDownRows; row++) {
        Left samples;
        ptx::load_matrices(samples.r,
                           square_at(shared.middle[row % 2] + 16 * warp + row / 2, 16 * square));
        current.add(samples, down_x[row][0]);
        previous.add(samples, down_x[row][1]);
      }
      __syncwarp();
      if (square > 0) keep_output(square - 1, previous);
      previous = current;
    }
  }

  // Returns whether all that this thread stored is finite.
  SGO_INLINE bool store_strip(const Tile& tile, bool is_retry) const {
    __syncwarp();
    if (2 * lane() >= tile.width) return true;
    Cursor<T> out = tile.cursor<T>(call.y, tile.left + 2 * lane(), tile.top + 16 * warp);
    u32 zeros = 0;  // until something is not finite
    const auto store_row = [&](u32 pair) {
      store_if(true, out.template as<u32>(), pair);
      out = out.down(1);
      if (kMayOverflow) zeros = P::fma(pair, 0, zeros);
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

  const FilteredLreluParams& p;
  const FilteredLreluCall& call;
  typename G::Shared& shared;
  const i32 warp;
  float early_gain, late_gain;
  Left up_y, down_y[kStripReach];
  Product<T> ones;  // what up_y makes of an image of ones
  Right up_x[kUpMatrices][2], down_x[kDownRows][kGroupReach];
};

}  // namespace sgo
