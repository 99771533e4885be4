// One element of a pass over images, for the CPU and the GPU alike. See PassMode in call.h.
#pragma once

#include "modulated_conv2d/params.h"

namespace sgo {

template <class W>
SGO_INLINE W value_or(u64 data, i64 index, W otherwise) {
  return data ? reinterpret_cast<const W*>(data)[index] : otherwise;
}

// What is the same for all pixels of a channel, and that channel's sums.
template <class W>
struct PassChannel {
  W scale = 0, bias = 0;
  bool has_convolved = false;
  W sums[kPassSums] = {};

  SGO_INLINE void start(const PassCall& call, i32 image, i32 channel) {
    scale = value_or<W>(call.factors, call.scales_offset + i64(image) * call.channels + channel, 1);
    bias = value_or<W>(call.epilogue.bias, channel, 0);
    has_convolved = call.convolved;
  }

  // `noise` is without its gain.
  template <PassMode kMode>
  SGO_INLINE W take(const Activation<W>& activation, W v, W other, W convolved, W noise,
                    W noise_gain) {
    const W offset = noise * noise_gain + bias;
    if (kMode == kScaleAndFinish) return activation.forward(kLrelu, v * scale + offset);
    if (kMode == kScaleAndDot) {
      sums[kSumByOther] += v * other;
      return v * scale;
    }
    // These activations are their slope times their input. So where a gradient passes, g times the
    // input is v times the result. Taking the offset from that loses digits if it is large.
    const W g = activation.gradient_from_output(kLrelu, v, other);
    sums[kSumByOther] += g == 0 ? 0 : has_convolved ? g * convolved : v * other - g * offset;
    sums[kSumOfGradient] += g;
    sums[kSumByNoise] += g * noise;
    return g * scale;
  }
};

template <class W>
SGO_INLINE W* sum_at(const PassParams<W>& p, i32 image, i32 channel, i32 kind, i32 part) {
  const i64 plane = i64(image) * p.call.channels + channel;
  return reinterpret_cast<W*>(p.call.sums) + (plane * kPassSums + kind) * p.parts + part;
}

template <class W>
SGO_INLINE const W* noise_of(const Epilogue& epilogue, i32 image) {
  return reinterpret_cast<const W*>(epilogue.noise) + image * epilogue.noise_image_stride;
}

template <PassMode kValue>
struct Mode {
  static constexpr PassMode kIs = kValue;
  static constexpr int kSums = kValue == kThroughActivation ? kPassSums : kValue == kScaleAndDot;
};

// Calls body(Mode<mode>()).
template <class Body>
SGO_INLINE void with_mode(PassMode mode, Body body) {
  if (mode == kScaleAndFinish) body(Mode<kScaleAndFinish>());
  if (mode == kThroughActivation) body(Mode<kThroughActivation>());
  if (mode == kScaleAndDot) body(Mode<kScaleAndDot>());
}

#ifndef SGO_DEVICE_CODE
constexpr i32 kCpuPassSpan = 8192;

template <class T>
SGO_INLINE PassParams<Wide<T>> pass_params(const PassCall& call, i32 parts, i32 span) {
  const ActivationMode mode = call.mode == kThroughActivation ? kGradientFromOutput : kForward;
  return {call, activation_of<T>(call.epilogue.activation, mode, call.other != 0), parts, span};
}
#endif

}  // namespace sgo
