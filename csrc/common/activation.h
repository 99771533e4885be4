// One element of an activation and of its gradient, for the CPU and the GPU alike.
#pragma once

#include "common/activation_options.h"
#include "common/exponentials.h"

namespace sgo {

template <class W>
struct Activation {
  Act act;
  ActivationMode mode;
  W alpha;  // the slope below zero of linear, relu and lrelu
  W gain, inverse_gain;
  W clamp;
  W nan_result;
  i32 has_clamp;

  static constexpr W kSeluScale = W(1.0507009873554805);
  static constexpr W kSeluLimit = W(1.0507009873554805 * 1.6732632423543772);

  SGO_INLINE bool is_piecewise_linear() const {
    return act <= kLrelu && mode != kGradientFromInput;
  }

  // The functions below take the activation as an argument, so that a caller can make it a
  // constant. kLrelu stands for linear and relu too.

  SGO_INLINE W forward(Act kind, W t) const {
    const W y = limit(activate(kind, t) * gain, clamp);
    return y != y ? nan_result : y;
  }

  SGO_INLINE W gradient_from_output(Act kind, W dy, W y) const {
    const W dx = dy * gain * slope_at_output(kind, y * inverse_gain);
    return has_clamp && !(magnitude(y) < clamp) ? 0 : dx;
  }

  // For swish, and for lrelu with a negative alpha.
  SGO_INLINE W gradient_from_input(Act kind, W dy, W t) const {
    const W slope = kind == kSwish ? sigmoid(t) * (1 + t * sigmoid(-t)) : t > 0 ? 1 : alpha;
    return has_clamp && !(magnitude(activate(kind, t) * gain) < clamp) ? 0 : dy * gain * slope;
  }

 private:
  static SGO_INLINE W sigmoid(W t) {
    const W e = exp_of_negative(-magnitude(t));
    return (t < 0 ? e : 1) / (1 + e);
  }

  SGO_INLINE W activate(Act kind, W t) const {
    const W below = -magnitude(t);  // nothing overflows for it
    switch (kind) {
      case kTanh: {
        const W e = expm1_of_negative(2 * below);
        return (t < 0 ? e : -e) / (e + 2);
      }
      case kSigmoid:
        return sigmoid(t);
      case kElu:
        return t < 0 ? expm1_of_negative(below) : t;
      case kSelu:
        return t < 0 ? kSeluLimit * expm1_of_negative(below) : kSeluScale * t;
      case kSoftplus:
        return (t < 0 ? 0 : t) + log1p_of_fraction(exp_of_negative(below));
      case kSwish:
        return t * sigmoid(t);
      default:
        return t < 0 ? (act == kRelu ? 0 : t * alpha) : t;
    }
  }

  SGO_INLINE W slope_at_output(Act kind, W a) const {
    switch (kind) {
      case kTanh:
        return 1 - a * a;
      case kSigmoid:
        return a * (1 - a);
      case kElu:
        return a >= 0 ? 1 : a + 1;
      case kSelu:
        return a >= 0 ? kSeluScale : a + kSeluLimit;
      case kSoftplus:
        return -expm1_of_negative(-magnitude(a));
      default:
        return a > 0 ? 1 : alpha;
    }
  }
};

#ifndef SGO_DEVICE_CODE
// A gradient without the forward call's result or input ignores the clamp.
template <class T>
SGO_INLINE Activation<Wide<T>> activation_of(const ActivationOptions& options, ActivationMode mode,
                                             bool has_kept) {
  using W = Wide<T>;
  Activation<W> a{};
  a.act = options.act;
  a.mode = mode;
  a.alpha = options.act == kLrelu ? W(options.alpha) : options.act == kLinear;
  a.gain = W(options.gain);
  a.inverse_gain = a.gain == 0 ? 0 : 1 / a.gain;
  a.clamp = W(options.clamp);
  // A limited result was stored as the rounded clamp.
  if (mode == kGradientFromOutput && !options.nvlabs_numerics) a.clamp = widen(narrow<T>(a.clamp));
  a.has_clamp = options.clamp != INFINITY && (mode == kForward || has_kept);
  a.nan_result = NAN;
  if (options.nvlabs_numerics && a.has_clamp) a.nan_result = -a.clamp;
  if (options.nvlabs_numerics && options.act == kRelu) a.nan_result = 0;
  return a;
}
#endif

}  // namespace sgo
