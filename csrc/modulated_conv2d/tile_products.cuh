// The arithmetic that the tensor-core convolutions share.
#pragma once

#include "modulated_conv2d/convolutions.h"
#include "modulated_conv2d/feed.cuh"

namespace sgo {

SGO_INLINE void read_fragment(u32 (&to)[4], const u32 (&fragment)[kWarpSize][4]) {
  const auto words = words_at<4>(fragment[lane()]);
  SGO_UNROLL
  for (int r = 0; r < 4; r++) to[r] = words.at[r];
}

// Makes right operands of kCount neighbouring columns of a chunk. `at` is a place in the lane's
// first channel that suits a load of four columns, and they start kFirst columns from it.
template <class T, int kChannelWords, int kFirst, int kCount>
SGO_INLINE void read_columns(u32 (&columns)[kCount][2], const u32* at) {
  constexpr int kPerWord = 4 / sizeof(T), kWhole = 4 / kPerWord;
  constexpr int kLastWord = (kFirst + kCount - 1) / kPerWord;
  SGO_UNROLL
  for (int half = 0; half < 2; half++) {
    u32 words[kPerWord][kWhole + 3];  // from at[-1] on
    SGO_UNROLL
    for (int k = 0; k < kPerWord; k++) {
      const u32* const own = at + 4 * (kPerWord * half + k) * kChannelWords;
      const auto whole = words_at<kWhole>(own);
      SGO_UNROLL
      for (int i = 0; i < kWhole; i++) words[k][i + 1] = whole.at[i];
      if constexpr (kFirst < 0) words[k][0] = own[-1];
      if constexpr (kLastWord == kWhole) words[k][kWhole + 1] = own[kWhole];
      if constexpr (kLastWord > kWhole) {
        const auto more = words_at<2>(own + kWhole);
        words[k][kWhole + 1] = more.at[0], words[k][kWhole + 2] = more.at[1];
      }
    }
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) {
      const int value = kPerWord + kFirst + i;
      const u32 a = words[0][value / kPerWord], b = words[kPerWord - 1][value / kPerWord];
      if constexpr (sizeof(T) == 4)
        columns[i][half] = rounding_for_tf32(a);
      else
        columns[i][half] = value % 2 ? high_halves(a, b) : low_halves(a, b);
    }
  }
}

template <class T>
SGO_INLINE void add_product(float (&sum)[4], const u32 (&weights)[4], const u32 (&pixels)[2]) {
  if constexpr (sizeof(T) == 4)
    ptx::mma_tf32(sum, weights, pixels[0], pixels[1]);
  else
    Pairs<T>::mma(sum, weights, pixels[0], pixels[1]);
}

// The activation of a value that has the gain already, for 0 < alpha <= 1. No result is below
// `nan_result`, unless that is NaN.
SGO_INLINE float rectify(const Activation<float>& a, float value) {
  return fmaxf(limit(fmaxf(value, value * a.alpha), a.clamp), a.nan_result);
}

// Stores a lane's run of results in a row of whole vectors, of which `room` columns are left.
template <class T, int kCount>
SGO_INLINE void store_run(T* to, i32 room, const float (&values)[kCount]) {
  constexpr int kLanes = 16 / sizeof(T);
  SGO_UNROLL
  for (int j = 0; j < kCount; j += kLanes)
    store_if(j < room, reinterpret_cast<Vector<T, kLanes>*>(to + j),
             narrow_all<T>(reinterpret_cast<const float (&)[kLanes]>(values[j])));
}

}  // namespace sgo
