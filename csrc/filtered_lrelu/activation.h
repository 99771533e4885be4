// The activation of filtered_lrelu and its signs, for the CPU and the GPU alike.
//
// The signs are all that backward needs: two bits for each upsampled sample, sixteen neighbouring
// columns to a word. A plane of it is laid out [word][row], because the tuned kernels have
// neighbouring threads on neighbouring rows. python/stylegan_ops/ops/signs.py is this file's twin.
#pragma once

#include "common/tensors.h"
#include "filtered_lrelu/call.h"

namespace sgo {

constexpr u32 kNegative = 1, kLimited = 2;  // limited wins
constexpr int kSamplesPerWord = 16;

// Samples arrive with the magnitude of the gain already applied.
template <class W>
struct Leaky {
  W slope, clamp;

  SGO_INLINE W leak(W v) const { return v < 0 ? v * slope : v; }
  SGO_INLINE W apply(W v) const { return limit(leak(v), clamp); }
  SGO_INLINE u32 code(W v) const {
    return (v < 0 ? kNegative : 0) | (magnitude(leak(v)) > clamp ? kLimited : 0);
  }
  // Looks at the lowest two bits of `code`.
  SGO_INLINE W derivative_times(W v, u32 code) const {
    return code & kLimited ? 0 : code & kNegative ? v * slope : v;
  }
};

// What the two filters are scaled by.
SGO_INLINE double gain_before(const FilteredLreluCall& call) {
  return magnitude(call.gain) * call.up * call.up;
}
SGO_INLINE float gain_after(const FilteredLreluCall& call) {
  return bit_cast<i64>(call.gain) < 0 ? -1 : 1;
}

// One plane of the signs.
struct Signs {
  u32* data;
  i32 words, rows;

  SGO_INLINE Signs(const FilteredLreluCall& call, i64 image, i64 channel)
      : data(reinterpret_cast<u32*>(call.signs) +
             (image * call.x.channels + channel) * call.sign_words * call.sign_rows),
        words(call.sign_words),
        rows(call.sign_rows) {}

  SGO_INLINE u32& at(i32 word, i32 row) const { return data[i64(word) * rows + row]; }
  SGO_INLINE u32 word_or_zero(i32 word, i32 row) const {
    return is_inside(word, words) && is_inside(row, rows) ? at(word, row) : 0;
  }

  // The codes of sixteen samples from any column on; plain outside the signs.
  SGO_INLINE u32 from(i32 column, i32 row) const {
    const i32 word = floor_divide(column, kSamplesPerWord);
    const u64 both = u64(word_or_zero(word + 1, row)) << 32 | word_or_zero(word, row);
    return u32(both >> 2 * modulo(column, kSamplesPerWord));
  }
};

}  // namespace sgo
