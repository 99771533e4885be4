// exp, expm1 and log1p for the activations. The float versions have no branches or tables, so CPU
// loops over them vectorise, and they need nothing from a maths library. Errors are a few ulp.
#pragma once

#include "common/dtypes.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

namespace sgo {

struct Exponential {  // e^t = scale * (1 + rest), for t <= 0
  float scale, rest;

  SGO_INLINE explicit Exponential(float t) {
    constexpr float kLowest = -88.0f;        // from here the scale has an exponent field of 0
    constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it rounds to an integer
    t = t < kLowest ? kLowest : t;
    const float rounded = t * 1.44269504f + kRounder, n = rounded - kRounder;
    const float r = t - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2, in two parts
    float series = 1.0f / 5040;
    series = series * r + 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    rest = series * r * r + r;
    scale = bit_cast<float>((bit_cast<u32>(rounded) + 127) << 23);
  }
};

// For t <= 0.
SGO_INLINE float exp_of_negative(float t) {
  const Exponential e(t);
  return e.scale * e.rest + e.scale;
}
SGO_INLINE float expm1_of_negative(float t) {
  const Exponential e(t);
  return e.scale * e.rest + (e.scale - 1);
}

// For 0 <= t <= 1: twice the series of artanh(t / (t + 2)).
SGO_INLINE float log1p_of_fraction(float t) {
  const float s = t / (t + 2), square = s * s;
  float series = 2.0f / 13;
  series = series * square + 2.0f / 11;
  series = series * square + 2.0f / 9;
  series = series * square + 2.0f / 7;
  series = series * square + 2.0f / 5;
  series = series * square + 2.0f / 3;
  return (series * square + 2) * s;
}

SGO_INLINE double exp_of_negative(double t) { return exp(t); }
SGO_INLINE double expm1_of_negative(double t) { return expm1(t); }
SGO_INLINE double log1p_of_fraction(double t) { return log1p(t); }

}  // namespace sgo
