// Modulating, demodulating and packing the weights, for the CPU and the GPU alike.
//
// A Team is the threads that share one output channel: a block on the GPU, one thread on the CPU.
// It has `rank` of `size` threads, which form `groups` of `lanes`. Its sums have a fixed order.
#pragma once

#include "modulated_conv2d/warpgroup_tiles.h"

namespace sgo {

constexpr double kEpsilon = 1e-8;

// These kernels are short, so their time is the wait for each load. Unrolling overlaps the waits.
#ifdef __CUDACC_RTC__
#define SGO_PRAGMA(text) _Pragma(#text)
#define SGO_UNROLL_BY(count) SGO_PRAGMA(unroll count)
#else
#define SGO_UNROLL_BY(count)
#endif

// A load that may move ahead of the stores before it.
template <class W>
SGO_INLINE W read_only(const W* address) {
#ifdef __CUDACC_RTC__
  return __ldg(address);
#else
  return *address;
#endif
}

SGO_INLINE float square_root(float value) {
#ifdef __CUDACC_RTC__
  return sqrtf(value);
#else
  return __builtin_sqrtf(value);
#endif
}
SGO_INLINE double square_root(double value) {
#ifdef __CUDACC_RTC__
  return sqrt(value);
#else
  return __builtin_sqrt(value);
#endif
}

// What brings `size` to 1; or 1, where that is out of range.
template <class W>
SGO_INLINE W normalizer_for(W size) {
  return size > W(1e-30) && size < W(1e30) ? 1 / size : 1;
}

// The scales that go with packed weights, in one array. Weights for each image need only
// `outputs`, and only for demodulation. Shared ones need all four, unless there are no styles.
template <class W>
struct Factors {
  W* outputs;  // [images, outputs]: c, over the next two
  W* inputs;   // [images, inputs]: styles * input_gain * `images`
  W* images;   // keeps 16-bit inputs from overflowing
  W* rows;     // [outputs]: the packed weights are the weight times this

  SGO_INLINE Factors(u64 data, const Modulation& m, i64 batch)
      : outputs(reinterpret_cast<W*>(data)),
        inputs(outputs + batch * m.outputs),
        images(inputs + batch * m.inputs),
        rows(images + batch) {}

  static SGO_INLINE i64 count(const Modulation& m, i64 batch) {
    return batch * (m.outputs + m.inputs + 1) + m.outputs;
  }
};

// Those of fit.h, where the two products of the backward pass have scales of their own. `inputs`
// and `rows` go with the weights' gradient, and `images` with x's.
template <class W>
struct Fit : Factors<W> {
  W* input_gradients;  // [images, inputs]: x's gradient is the convolution's result times this
  W* columns;          // [inputs]: a further factor of the packed weights' gradient

  SGO_INLINE Fit(u64 data, const Modulation& m, i64 batch)
      : Factors<W>(data, m, batch),
        input_gradients(this->rows + m.outputs),
        columns(input_gradients + batch * m.inputs) {}

  static SGO_INLINE i64 count(const Modulation& m, i64 batch) {
    return Factors<W>::count(m, batch) + (batch + 1) * m.inputs;
  }
};

template <class W>
struct Modulator {
  const Modulation& m;

  SGO_INLINE const W* row(i32 output) const {
    return reinterpret_cast<const W*>(m.weight) + i64(output) * m.inputs * m.taps;
  }
  // For where there must be styles. With a needless test for them in a loop, CUDA 11.8 gives other
  // bytes from one compile to the next.
  SGO_INLINE W given_style(i32 image, i32 input) const {
    return read_only(reinterpret_cast<const W*>(m.styles) + (i64(image) * m.inputs + input));
  }
  SGO_INLINE W style(i32 image, i32 input) const {
    return m.styles ? given_style(image, input) : 1;
  }
  SGO_INLINE W gain(i32 image, i32 input) const {
    const i64 index = i64(image) * m.gain_image_stride + input * m.gain_input_stride;
    return m.input_gain ? reinterpret_cast<const W*>(m.input_gain)[index] : 1;
  }
};

// The demodulation of one output channel. Normalising the weight and the styles first comes to the
// same as multiplying the epsilon by the squares of their two norms.
template <class W>
struct Demodulation {
  // Of the normalisation. Half the derivative of a squared norm by a value is the value times
  // `share`, though under kByMaximum only for the largest.
  struct Norm {
    W squared = 1, largest = 0, share = 0;
    SGO_INLINE W half_derivative(W value) const {
      return magnitude(value) < largest ? 0 : value * share;
    }
  };

  const Modulator<W> modulator;
  W* const squares;   // [inputs]: the row's squares, summed over the taps
  W row_squares = 0;  // and over the inputs
  Norm weight, all_styles;

  template <class Team>
  SGO_INLINE Demodulation(Team& team, const Modulation& m, i32 output, W* scratch)
      : modulator{m}, squares(scratch) {
    if (!m.demodulate) return;
    const W* const row = modulator.row(output);
    W sum = 0, largest = 0;
    for (i32 input = team.rank; input < m.inputs; input += team.size) {
      W square = 0;
      SGO_UNROLL_BY(9)
      for (i32 tap = 0; tap < m.taps; tap++) {
        const W value = row[input * m.taps + tap];
        square += value * value, largest = max(largest, magnitude(value));
      }
      squares[input] = square, sum += square;
    }
    row_squares = team.sum(sum);
    const i32 count = m.inputs * m.taps, styles = m.images * m.inputs;
    if (m.normalization == kByMaximum) {
      largest = team.largest(largest);
      W ties = 0;
      SGO_UNROLL_BY(9)
      for (i32 i = team.rank; i < count; i += team.size) ties += magnitude(row[i]) == largest;
      weight = {largest * largest * count, largest, count / team.sum(ties)};
    } else if (m.normalization == kByRootMeanSquare) {
      weight = {row_squares / count, 0, W(1) / count};
      sum = 0;
      for (i32 i = team.rank; i < styles; i += team.size)
        sum += modulator.given_style(0, i) * modulator.given_style(0, i);
      all_styles = {team.sum(sum) / styles, 0, W(1) / styles};
    }
  }

  struct ForImage {
    W coefficient;    // c
    W epsilon_share;  // the plain epsilon over all that is under the root
    Norm styles;
  };

  // For one group of lanes.
  template <class Team>
  SGO_INLINE ForImage for_image(Team& team, i32 image) const {
    const Modulation& m = modulator.m;
    W sum = 0, largest = 0;
    SGO_UNROLL_BY(4)
    for (i32 input = team.lane; input < m.inputs; input += team.lanes) {
      const W style = modulator.given_style(image, input);
      sum += style * style * squares[input], largest = max(largest, magnitude(style));
    }
    Norm styles = all_styles;
    if (m.normalization == kByMaximum) {
      largest = team.group_largest(largest);
      W ties = 0;
      SGO_UNROLL_BY(4)
      for (i32 input = team.lane; input < m.inputs; input += team.lanes)
        ties += magnitude(modulator.given_style(image, input)) == largest;
      styles = {largest * largest, largest, 1 / team.group_sum(ties)};
    }
    const W gain = W(m.weight_gain);
    const W total =
        gain * gain * team.group_sum(sum) + W(kEpsilon) * weight.squared * styles.squared;
    return {gain / square_root(total), W(kEpsilon) / total, styles};
  }
};

// Fills the Factors of one output channel. The images' own are shared out among the channels.
//
// The scales of shared weights cancel, and are there to keep 16-bit images in range. x is never
// enlarged, and the convolution gives no more than the result.
template <class W, class Team>
SGO_INLINE void find_factors(Team& team, const PackWeightsCall& call, i32 output, W* scratch) {
  const Modulation& m = call.modulation;
  const Modulator<W> modulator{m};
  const Factors<W> factors(call.factors, m, call.batch);
  const Demodulation<W> demodulation(team, m, output, scratch);

  const W row_scale = m.demodulate ? normalizer_for(square_root(demodulation.row_squares)) : 1;
  for (i32 image = team.group; image < m.images; image += team.groups) {
    W factor = m.demodulate ? demodulation.for_image(team, image).coefficient : 1;
    if (call.are_shared) {
      const auto scale = [&](i32 i) {
        return modulator.given_style(image, i) * modulator.gain(image, i);
      };
      W largest = 0;
      for (i32 input = team.lane; input < m.inputs; input += team.lanes)
        largest = max(largest, magnitude(scale(input)));
      W image_scale = normalizer_for<W>(team.group_largest(largest));
      // Without demodulation nothing bounds the result, so small styles are not enlarged.
      if (!m.demodulate) image_scale = min<W>(image_scale, 1);
      factor = factor / image_scale / row_scale;
      if (image % m.outputs == output) {
        for (i32 input = team.lane; input < m.inputs; input += team.lanes)
          factors.inputs[i64(image) * m.inputs + input] = scale(input) * image_scale;
        if (team.lane == 0) factors.images[image] = image_scale;
      }
    }
    if (team.lane == 0) factors.outputs[i64(image) * m.outputs + output] = factor;
  }
  if (call.are_shared && team.rank == 0)
    factors.rows[output] = m.demodulate ? row_scale : W(m.weight_gain);
}

// To the 10 bits after the point that tensor cores read of a float32.
SGO_INLINE float round_to_tf32(float value) {
  return value != value ? value : bit_cast<float>((bit_cast<u32>(value) + 0x1000) & ~0x1fffu);
}

// Packs the taps of one pair of channels, which may be padding.
template <class T>
SGO_INLINE void pack_pair(const PackWeightsCall& call, i32 image, i32 output, i32 input) {
  using W = Wide<T>;
  const Modulation& m = call.modulation;
  const WeightLayout& layout = call.layout;
  const Modulator<W> modulator{m};
  const Factors<W> factors(call.factors, m, call.batch);
  const bool is_real = output < m.outputs && input < m.inputs;
  W factor = W(m.weight_gain);
  if (is_real && call.factors)
    factor =
        call.are_shared ? factors.rows[output] : factors.outputs[i64(image) * m.outputs + output];
  if (is_real && !call.are_shared)
    factor *= modulator.style(image, input) * modulator.gain(image, input);

  T* const packed = reinterpret_cast<T*>(call.packed) + image * layout.image_stride;
  i64 first = output * layout.output_stride + input * layout.input_stride, step = layout.tap_stride;
  if constexpr (sizeof(T) <= 4) {
    if (const i32 block = layout.fragment_block) {
      const i32 made = layout.is_transposed ? input : output,
                read = layout.is_transposed ? output : input;
      const i32 chunks = (layout.is_transposed ? layout.outputs : layout.inputs) / kChunk<T>;
      const i64 stage = i64(made / block) * chunks + read / kChunk<T>;
      step = block * kChunk<T>;
      first = stage * kTaps * step + (layout.is_for_warpgroups
                                          ? place_in_matrix<T>(made % block, read % kChunk<T>)
                                          : place_in_fragments<T>(made % block, read % kChunk<T>));
    }
  }
  SGO_UNROLL_BY(9)
  for (i32 tap = 0; tap < m.taps; tap++) {
    W value = is_real ? read_only(modulator.row(output) + input * m.taps + tap) * factor : 0;
    if constexpr (kIsSame<T, float>) value = layout.fragment_block ? round_to_tf32(value) : value;
    packed[first + (layout.reverses_taps ? m.taps - 1 - tap : tap) * step] = narrow<T>(value);
  }
}

}  // namespace sgo
