// Filtering in registers.
#pragma once

#include "common/memory.cuh"

namespace sgo {

template <int kCount>
SGO_INLINE void load_taps(float (&taps)[kCount], const Filter& filter, float gain) {
  const float* const data = reinterpret_cast<const float*>(filter.data);
  float stored[kCount];
  SGO_UNROLL
  for (int j = 0; j < kCount; j++) stored[j] = load(data + j);
  SGO_UNROLL
  for (int j = 0; j < kCount; j++)
    taps[j] = (filter.flip ? stored[j] : stored[kCount - 1 - j]) * gain;
}

// out[o] += the sum over j of taps[j] * z[kPhase + o * kDown + j], where z is `in` with kUp - 1
// zeros after each sample. All indices are constants, so the arrays stay in registers.
template <int kUp, int kDown, int kPhase = 0, int kOutputs, int kInputs, int kTaps>
SGO_INLINE void fir(float (&out)[kOutputs], const float (&in)[kInputs],
                    const float (&taps)[kTaps]) {
  static_assert((kPhase + (kOutputs - 1) * kDown + kTaps - 1) / kUp < kInputs, "too few inputs");
  SGO_UNROLL
  for (int j = 0; j < kTaps; j++) {
    SGO_UNROLL
    for (int o = 0; o < kOutputs; o++) {
      const int position = kPhase + o * kDown + j;
      if (position % kUp == 0) out[o] += taps[j] * in[position / kUp];
    }
  }
}

}  // namespace sgo
