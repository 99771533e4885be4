// The gradients of the weight, the styles, the bias and the noise's gain, for the CPU and the GPU.
//
// Each has a direct term. Demodulation adds one that follows from e[n, o], the sum of the result's
// gradient times the convolution's result: that is c times the gradient of c.
// First a Team (see weights.h) takes each output channel. Then the channels' terms are summed.
#pragma once

#include "modulated_conv2d/weights.h"

namespace sgo {

template <class W>
struct ImageTerms {
  W coefficient;  // c
  W by_squares;   // -2 times the gradient of sum((weight * styles)^2)
  W by_norms;     // the same for the product of the two squared norms
  typename Demodulation<W>::Norm styles;
};

template <class W>
SGO_INLINE i64 gradient_scratch_bytes(const Modulation& m) {
  return m.inputs * sizeof(W) + m.images * sizeof(ImageTerms<W>);
}

template <class W>
class ParameterGradients {
  static constexpr i32 kAtOnce = sizeof(W) == 8 ? 3 : 6;  // With more, some compilers spill.

 public:
  SGO_INLINE explicit ParameterGradients(const ParameterGradientsCall& given)
      : call(given), m(given.modulation), modulator{m}, factors(given.factors, m, given.batch) {}

  template <class Team>
  SGO_INLINE void for_output(Team& team, i32 output, W* scratch) const {
    if (call.bias_gradient) {
      const W sum = output_total(team, output, kSumOfGradient);
      if (team.rank == 0) as_array(call.bias_gradient)[output] = sum;
    }
    if (call.noise_gain_gradient) {
      const W sum = output_total(team, output, kSumByNoise);
      if (team.rank == 0) noise_gain_terms()[output] = sum;
    }
    if (!call.weight_gradient && !has_styles_terms()) return;

    const Demodulation<W> demodulation(team, m, output, scratch);
    ImageTerms<W>* const terms = reinterpret_cast<ImageTerms<W>*>(scratch + m.inputs);
    for (i32 image = team.group; image < m.images; image += team.groups) {
      ImageTerms<W> own{W(m.weight_gain), 0, 0, {}};
      if (m.demodulate) {
        const auto found = demodulation.for_image(team, image);
        const W c = found.coefficient, e = dot_with_result(team, image, output, c);
        own = {c, e * c * c, e * found.epsilon_share, found.styles};
      }
      if (team.lane == 0) terms[image] = own;
    }
    team.wait();
    W by_all_norms = 0, by_weight_norm = 0;
    for (i32 image = 0; image < m.images; image++) {
      by_all_norms += terms[image].by_norms;
      by_weight_norm += terms[image].by_norms * terms[image].styles.squared;
    }
    if (has_styles_terms()) styles_terms(team, output, terms, demodulation, by_all_norms);
    if (!call.weight_gradient) return;
    W* const by_squares = scratch;  // They take the place of the squares.
    if (m.demodulate) sum_by_squares(team, terms, by_squares);
    weight_row(team, output, terms, by_squares, demodulation.weight, by_weight_norm);
  }

  // One group's share of an element of the styles' gradient.
  SGO_INLINE W styles_share(i32 image, i32 input, i32 group, i32 groups) const {
    W direct = 0, sum = 0;
    if (call.input_sums) {
      const W* const parts =
          sums_of(call.input_sums, i64(image) * m.inputs + input, kSumByOther, call.input_parts);
      SGO_UNROLL_BY(16)
      for (i32 part = group; part < call.input_parts; part += groups) direct += parts[part];
      direct *= modulator.gain(image, input) * factors.images[image];
    }
    const i32 outputs = has_styles_terms() ? m.outputs : 0;
    SGO_UNROLL_BY(16)
    for (i32 output = group; output < outputs; output += groups)
      sum += styles_term(image, output, input);
    return direct + sum;
  }

  template <class Team>
  SGO_INLINE void finish_noise_gain(Team& team) const {
    W sum = 0;
    for (i32 i = team.rank; i < m.outputs; i += team.size) sum += noise_gain_terms()[i];
    sum = team.sum(sum);
    if (team.rank == 0) *as_array(call.noise_gain_gradient) = sum;
  }

 private:
  static SGO_INLINE W* as_array(u64 data) { return reinterpret_cast<W*>(data); }
  static SGO_INLINE const W* sums_of(u64 data, i64 plane, PassSum kind, i32 parts) {
    return as_array(data) + (plane * kPassSums + kind) * parts;
  }
  SGO_INLINE W* noise_gain_terms() const { return as_array(call.scratch); }
  SGO_INLINE W& styles_term(i32 image, i32 output, i32 input) const {
    return as_array(call.scratch)[m.outputs + (i64(image) * m.outputs + output) * m.inputs + input];
  }
  SGO_INLINE bool has_styles_terms() const {
    return call.styles_gradient && (m.demodulate || !call.are_shared);
  }

  // Calls body(T()) with the type of the packed gradient. Nothing else has the images' type.
  template <class Body>
  SGO_INLINE void with_packed_type(Body body) const {
    if constexpr (kIsSame<W, float>) {
      if (call.are_shared && call.target.dtype == kFloat16) return body(Float16());
      if (call.are_shared && call.target.dtype == kBFloat16) return body(BFloat16());
    }
    body(W());
  }

  template <class T>
  SGO_INLINE W packed_gradient(i32 image, i32 output, i32 input, i32 tap) const {
    const WeightLayout& at = call.layout;
    const i64 index = image * at.image_stride + output * at.output_stride +
                      input * at.input_stride +
                      (at.reverses_taps ? m.taps - 1 - tap : tap) * at.tap_stride;
    const W value = widen(reinterpret_cast<const T*>(call.packed_gradient)[index]);
    return kIsSame<T, Float16> && call.is_fitted ? value * factors.columns[input] : value;
  }

  // The sum over the taps of an image's gradient times the weight.
  SGO_INLINE W dot_with_weight(i32 image, i32 output, i32 input) const {
    const W* const taps = modulator.row(output) + input * m.taps;
    W sum = 0;
    with_packed_type([&](auto type) {
      SGO_UNROLL_BY(3)
      for (i32 tap = 0; tap < m.taps; tap++)
        sum += packed_gradient<decltype(type)>(image, output, input, tap) * taps[tap];
    });
    return sum;
  }

  template <class Team>
  SGO_INLINE W output_total(Team& team, i32 output, PassSum kind) const {
    W sum = 0;
    for (i32 image = team.group; image < call.batch; image += team.groups)
      sum += lane_share(team, image, output, kind);
    return team.sum(sum);
  }

  template <class Team>
  SGO_INLINE W lane_share(Team& team, i32 image, i32 output, PassSum kind) const {
    const W* const parts =
        sums_of(call.output_sums, i64(image) * m.outputs + output, kind, call.output_parts);
    W sum = 0;
    SGO_UNROLL_BY(8)
    for (i32 part = team.lane; part < call.output_parts; part += team.lanes) sum += parts[part];
    return sum;
  }

  // e. It is also the sum of an image's own packed weights times their gradient.
  template <class Team>
  SGO_INLINE W dot_with_result(Team& team, i32 image, i32 output, W c) const {
    if (!call.lacks_result) return team.group_sum(lane_share(team, image, output, kSumByOther));
    W sum = 0;
    for (i32 input = team.lane; input < m.inputs; input += team.lanes)
      sum += dot_with_weight(image, output, input) *
             (call.are_shared ? 1 : modulator.style(image, input) * modulator.gain(image, input));
    return (call.are_shared ? factors.rows[output] : c) * team.group_sum(sum);
  }

  // For each input, -2 times the gradient of the row's squares.
  template <class Team>
  SGO_INLINE void sum_by_squares(Team& team, const ImageTerms<W>* terms, W* by_squares) const {
    for (i32 input = team.rank; input < m.inputs; input += team.size) {
      W sum = 0;
      SGO_UNROLL_BY(4)
      for (i32 image = 0; image < m.images; image++) {
        const W style = modulator.given_style(image, input);
        sum += terms[image].by_squares * style * style;
      }
      by_squares[input] = sum;
    }
    team.wait();
  }

  // Neighbours store neighbouring weights. Each takes a few at once, whose loads are then in flight
  // together.
  template <class Team>
  SGO_INLINE void weight_row(Team& team, i32 output, const ImageTerms<W>* terms,
                             const W* by_squares, const typename Demodulation<W>::Norm& norm,
                             W by_norm) const {
    const i32 count = m.inputs * m.taps;
    const W row_scale = call.are_shared && call.factors ? factors.rows[output] : W(m.weight_gain);
    W* const gradient = as_array(call.weight_gradient) + i64(output) * count;
    const i32 inputs_a_turn = team.size / m.taps, taps_a_turn = team.size % m.taps;
    i32 input = team.rank / m.taps, tap = team.rank % m.taps;
    for (i32 first = team.rank; first < count; first += kAtOnce * team.size) {
      i32 inputs[kAtOnce], taps[kAtOnce];
      W sums[kAtOnce] = {};
      SGO_UNROLL_BY(kAtOnce)
      for (i32 k = 0; k < kAtOnce; k++) {
        inputs[k] = min(input, m.inputs - 1), taps[k] = tap;
        input += inputs_a_turn, tap += taps_a_turn;
        if (tap >= m.taps) tap -= m.taps, input++;
      }
      if (call.are_shared) {
        with_packed_type([&](auto type) {
          SGO_UNROLL_BY(kAtOnce)
          for (i32 k = 0; k < kAtOnce; k++)
            sums[k] = row_scale * packed_gradient<decltype(type)>(0, output, inputs[k], taps[k]);
        });
      } else {
        SGO_UNROLL_BY(1)
        for (i32 image = 0; image < m.images; image++) {
          SGO_UNROLL_BY(kAtOnce)
          for (i32 k = 0; k < kAtOnce; k++)
            sums[k] += terms[image].coefficient * modulator.style(image, inputs[k]) *
                       modulator.gain(image, inputs[k]) *
                       packed_gradient<W>(image, output, inputs[k], taps[k]);
        }
      }
      if (m.demodulate) {
        SGO_UNROLL_BY(kAtOnce)
        for (i32 k = 0; k < kAtOnce; k++) {
          const W value = modulator.row(output)[inputs[k] * m.taps + taps[k]];
          sums[k] -= by_squares[inputs[k]] * value + by_norm * norm.half_derivative(value);
        }
      }
      SGO_UNROLL_BY(kAtOnce)
      for (i32 k = 0; k < kAtOnce; k++)
        if (first + k * team.size < count) gradient[first + k * team.size] = sums[k];
    }
  }

  template <class Team>
  SGO_INLINE void styles_terms(Team& team, i32 output, const ImageTerms<W>* terms,
                               const Demodulation<W>& demodulation, W by_all_norms) const {
    const auto by_demodulation = [&](i32 image, i32 input) {
      const ImageTerms<W>& own = terms[image];
      const W style = modulator.given_style(image, input);
      const W by_norm = m.normalization == kByRootMeanSquare ? by_all_norms : own.by_norms;
      return -own.by_squares * style * demodulation.squares[input] -
             by_norm * demodulation.weight.squared * own.styles.half_derivative(style);
    };
    if (call.are_shared) {
      for (i32 input = team.rank; input < m.inputs; input += team.size) {
        SGO_UNROLL_BY(8)
        for (i32 image = 0; image < m.images; image++)
          styles_term(image, output, input) = by_demodulation(image, input);
      }
    } else {
      for (i32 i = team.rank; i < m.images * m.inputs; i += team.size) {
        const i32 image = i / m.inputs, input = i % m.inputs;
        styles_term(image, output, input) = dot_with_weight(image, output, input) *
                                                terms[image].coefficient *
                                                modulator.gain(image, input) +
                                            (m.demodulate ? by_demodulation(image, input) : 0);
      }
    }
    team.wait();
  }

  const ParameterGradientsCall& call;
  const Modulation& m;
  const Modulator<W> modulator;
  const Fit<W> factors;  // or only its Factors
};

}  // namespace sgo
