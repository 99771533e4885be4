// The kernels of fit.h. One measures the operands, a block for each part; the other, a single
// block, turns the exponents into scales. What is not finite is not measured, and stays as it is.
#pragma once

#include "modulated_conv2d/fit.h"
#include "modulated_conv2d/passes.cuh"
#include "modulated_conv2d/team.cuh"

namespace sgo {

// Smaller sizes count as this, so that no scale overflows.
constexpr i32 kLeastExponent = -100;
// Images pass through float16 on both sides of a filter, so one that shrinks them counts as this.
constexpr i32 kLeastFilterExponent = -7;
// Zeros have no say in any scale, even in an image that is all zeros.
constexpr i32 kExponentOfZero = -1000, kBelowAll = 8 * kExponentOfZero;

// The least e with |value| < 2^e.
SGO_INLINE i32 exponent_of(float value) {
  const i32 exponent = i32(bit_cast<u32>(value) >> 23 & 0xff) - 126;
  return value == 0 ? kExponentOfZero : max(exponent, kLeastExponent);
}

// Only a scale for zeros can come out too large, and any finite one suits those.
SGO_INLINE float shifted(float scale, i32 shift) { return limit(ldexpf(scale, shift), 1e38f); }

struct Magnitudes {
  float largest = 0, total = 0;

  template <int kCount, class T>
  SGO_INLINE void add(const T* values, i32 count) {
    constexpr int kRounds = 16 / sizeof(T);  // whose loads are in flight together
    SGO_NO_UNROLL
    for (i32 first = threadIdx.x * kCount; first < count;
         first += kRounds * kTeamThreads * kCount) {
      float v[kRounds][kCount];
      SGO_UNROLL
      for (int round = 0; round < kRounds; round++) {
        const i32 at = first + round * kTeamThreads * kCount;
        load_wide(v[round], at < count, values + at);
      }
      SGO_UNROLL
      for (int i = 0; i < kRounds * kCount; i++) {
        const float size = magnitude(v[i / kCount][i % kCount]);
        if (size < bit_cast<float>(0x7f800000u)) largest = max(largest, size), total += size;
      }
    }
  }
};

template <class T>
SGO_INLINE Magnitudes measure_part(Block<float>& team, const Measured& of, u32 index) {
  const i32 first = index % of.parts * of.span, count = min(of.span, of.values - first);
  const T* const values = reinterpret_cast<const T*>(of.data) + i64(index / of.parts) * of.values;
  Magnitudes own;
  if (of.values % kPixelsPerThread == 0 && is_aligned(values, kPixelsPerThread * sizeof(T)))
    own.add<kPixelsPerThread>(values + first, count);
  else
    own.add<1>(values + first, count);
  return {team.largest(own.largest), team.sum(own.total)};
}

// The scales that the operands would have without a fit.
struct PlainFactors {
  const Modulation& m;
  const Factors<float> found;

  SGO_INLINE PlainFactors(const FitParams& p)
      : m(p.call.modulation), found(p.factors, m, p.call.images) {}
  SGO_INLINE float output(i32 plane) const { return m.styles ? found.outputs[plane] : 1; }
  SGO_INLINE float input(i32 plane) const { return m.styles ? found.inputs[plane] : 1; }
  SGO_INLINE float image(i32 index) const { return m.styles ? found.images[index] : 1; }
  SGO_INLINE float row(i32 output) const {
    return m.styles ? found.rows[output] : float(m.weight_gain);
  }
};

template <class T>
SGO_INLINE void measure_kernel(const FitParams& p) {
  Block<float> team;
  const PlainFactors plain(p);
  const u32 of_dy = p.dy.planes * p.dy.parts, of_images = of_dy + p.x.planes * p.x.parts;
  const auto note = [&](const Measured& of, u32 index, float size, float factor) {
    if (team.rank == 0)
      reinterpret_cast<i32*>(of.exponents)[index] = exponent_of(size) + exponent_of(factor);
  };
  if (blockIdx.x >= of_images) {
    const u32 row = blockIdx.x - of_images;
    return note(p.weight, row, measure_part<float>(team, p.weight, row).largest, plain.row(row));
  }
  const bool is_dy = blockIdx.x < of_dy;
  const Measured of = is_dy ? p.dy : p.x;
  const u32 index = blockIdx.x - (is_dy ? 0 : of_dy), plane = index / of.parts;
  const Magnitudes found = measure_part<T>(team, of, index);
  // This bounds the norm, whose squares could leave float32's range.
  const float norm = square_root(found.largest) * square_root(found.total);
  note(of, index, is_dy ? norm * float(p.call.dy_gain) : norm,
       is_dy ? plain.output(plane) : plain.input(plane));
}

// dy is shifted by_image + by_output. To make up for it, the weights lose by_output and x by_image.
// Then x is shifted by_input and the weights as a whole, which their products lose again.
class Shifts {
 public:
  SGO_INLINE explicit Shifts(const FitParams& params)
      : p(params),
        m(params.call.modulation),
        images(params.call.images),
        by_image(reinterpret_cast<i32*>(params.shifts)),
        by_output(by_image + images),
        by_input(by_output + m.outputs) {}

  SGO_INLINE void find() {
    const i32 growth = filter_exponent();
    const i32 before = p.call.is_filter_first ? growth : 0, after = growth - before;
    for (i32 image = team.group; image < images; image += team.groups) {
      const i32 count = m.outputs * p.dy.parts;
      const i32* const own = exponents(p.dy) + image * count;
      i32 largest = 2 * kLeastExponent;
      SGO_UNROLL_BY(8)
      for (i32 i = team.lane; i < count; i += team.lanes) largest = max(largest, own[i]);
      largest = i32(team.group_largest(float(largest)));
      if (team.lane == 0) by_image[image] = -largest;
    }
    team.wait();
    i32 largest_weight = kBelowAll;
    for (i32 output = team.rank; output < m.outputs; output += team.size) {
      const i32 shift = p.dy_top - after - channel_exponent(p.dy, m.outputs, output, 1);
      by_output[output] = shift;
      largest_weight = max(largest_weight, exponents(p.weight)[output] - shift);
    }
    for (i32 input = team.rank; input < m.inputs; input += team.size)
      by_input[input] =
          p.call.x ? p.x_top - before - channel_exponent(p.x, m.inputs, input, -1) : 0;
    by_weights = p.weight_top - max(before, 0) - i32(team.largest(float(largest_weight)));
  }

  SGO_INLINE void write_scales() const {
    const PlainFactors plain(p);
    const Fit<float> fit(p.call.fit, m, images);
    SGO_UNROLL_BY(4)
    for (i32 i = team.rank; i < images * m.outputs; i += team.size)
      fit.outputs[i] = shifted(plain.output(i), by_image[i / m.outputs] + by_output[i % m.outputs]);
    SGO_UNROLL_BY(4)
    for (i32 i = team.rank; i < images * m.inputs; i += team.size) {
      const float scale = plain.input(i);
      const i32 shift = by_image[i / m.inputs];
      fit.inputs[i] = shifted(scale, by_input[i % m.inputs] - shift);
      fit.input_gradients[i] = shifted(scale, -shift - by_weights);
    }
    for (i32 image = team.rank; image < images; image += team.size)
      fit.images[image] = shifted(plain.image(image), -by_image[image] - by_weights);
    for (i32 output = team.rank; output < m.outputs; output += team.size) {
      const float scale = plain.row(output);
      fit.rows[output] = shifted(scale, -by_output[output]);
      plain.found.rows[output] = shifted(scale, by_weights - by_output[output]);
    }
    for (i32 input = team.rank; input < m.inputs; input += team.size)
      fit.columns[input] = shifted(1, -by_input[input]);
  }

 private:
  static SGO_INLINE const i32* exponents(const Measured& of) {
    return reinterpret_cast<const i32*>(of.exponents);
  }

  // The largest over all images and parts, once they are shifted by_image in this direction.
  SGO_INLINE i32 channel_exponent(const Measured& of, i32 channels, i32 channel, i32 sign) const {
    i32 largest = kBelowAll;
    SGO_UNROLL_BY(8)
    for (i32 i = 0; i < images * of.parts; i++) {
      const i32 image = i / of.parts;
      const i32 own = exponents(of)[(image * channels + channel) * of.parts + i % of.parts];
      largest = max(largest, own + sign * by_image[image]);
    }
    return largest;
  }

  // Of the most that the filter can multiply a norm by.
  SGO_INLINE i32 filter_exponent() {
    const Filter& f = p.call.filter;
    float sum = 0;
    for (i32 i = team.rank; i < f.height * f.width; i += team.size)
      sum += magnitude(tap_at<float>(f, i / f.width, i % f.width));
    return max(exponent_of(team.sum(sum) * float(p.call.filter_gain)), kLeastFilterExponent);
  }

  Block<float> team;
  const FitParams& p;
  const Modulation& m;
  const i32 images;
  i32 *const by_image, *const by_output, *const by_input;
  i32 by_weights = 0;
};

SGO_INLINE void fit_kernel(const FitParams& p) {
  Shifts shifts(p);
  shifts.find();
  shifts.write_scales();
}

}  // namespace sgo
