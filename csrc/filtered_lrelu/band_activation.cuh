// The activation of the tensor-core kernels, on pairs of 16-bit samples.
#pragma once

#include "common/fragments.cuh"
#include "filtered_lrelu/tile.cuh"

namespace sgo {

// The activation of one band, with its part of the signs.
template <class T, SignMode kMode, int kSquares>
class BandActivation {
  using P = Pairs<T>;

 public:
  SGO_INLINE BandActivation(const FilteredLreluParams& p, const Tile& tile, const i32 (&rows)[2],
                            float scale)
      : slope(both<T>(p.slope)), clamp(both<T>(p.clamp * scale)) {
    const Signs signs(p.call, tile.image, tile.channel);
    if constexpr (kMode == kWriteSigns) {
      // Rounded samples above the last value below the clamp count as limited. That puts the true
      // boundary nearest to the clamp, as values are twice as dense below a power of two as above.
      const float rounded = widen_half_of<T>(clamp, 0);
      const bool steps_down = rounded >= p.clamp * scale && rounded > 0 && rounded * 0 == 0;
      threshold = clamp - (steps_down ? 0x10001u : 0);
      stride = signs.rows * sizeof(u32);
      SGO_UNROLL
      for (int half = 0; half < 2; half++) {
        const i32 row = tile.sample_top + rows[half];
        bytes[half] =
            reinterpret_cast<u8*>(&signs.at(tile.sample_left / kSamplesPerWord, row)) + lane_t();
        owned[half] =
            row < tile.owned_bottom ? (tile.owned_right - tile.sample_left) / kSamplesPerWord : 0;
      }
    }
    if constexpr (kMode == kReadSigns) {
      SGO_UNROLL
      for (int half = 0; half < 2; half++) {
        const SignReader reader(signs, tile.sample_left + p.call.sign_x + 4 * lane_t(),
                                tile.sample_top + p.call.sign_y + rows[half]);
        u32 words[kSquares + 1];
        SGO_UNROLL
        for (int i = 0; i <= kSquares; i++) words[i] = reader.word(i);
        SGO_UNROLL
        for (int i = 0; i < kSquares; i++) codes[half][i] = reader.codes(words[i], words[i + 1]);
      }
      // The warp holds a table: lane l has the derivatives for the two codes in l's low bits.
      const Leaky<float> leaky = leaky_of<float>(p);
      slope = P::pack(leaky.derivative_times(1, lane()), leaky.derivative_times(1, lane() >> 2));
    }
  }

  SGO_INLINE void apply(Left& samples, int square) const {
    SGO_UNROLL
    for (int half = 0; half < 2; half++) {
      u32 &first = samples.r[half], &second = samples.r[half + 2];
      if constexpr (kMode == kReadSigns) {
        first = times<T>(first, __shfl_sync(kAllLanes, slope, codes[half][square]));
        second = times<T>(second, __shfl_sync(kAllLanes, slope, codes[half][square] >> 4));
      } else {
        const u32 a = P::max(first, times<T>(first, slope)),
                  b = P::max(second, times<T>(second, slope));
        if constexpr (kMode == kWriteSigns) {
          constexpr u32 kNegativeBits = 0xc0f0fcffu,
                        kLimitedBits = 0x80e0f8feu;  // minus 1, 4, 16, 64; twice that
          const u32 minus_one = both<T>(-1);
          const i32 byte = ptx::weigh_signs(P::fma(P::abs(a), minus_one, threshold),
                                            P::fma(P::abs(b), minus_one, threshold), kLimitedBits,
                                            ptx::weigh_signs(first, second, kNegativeBits, 0));
          store_if(square < owned[half], ptx::advance(bytes[half], square, stride), u8(byte));
        }
        first = P::limit(a, clamp), second = P::limit(b, clamp);
      }
    }
  }

 private:
  u32 slope, clamp, threshold;
  u8* bytes[2];
  i32 owned[2], stride;
  u32 codes[2][kSquares];
};

}  // namespace sgo
