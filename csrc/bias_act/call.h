// The call of bias_act.
#pragma once

#include "common/activation.h"

namespace sgo {

// x, kept and y are `count` consecutive elements, and element i has channel i / step % channels.
struct BiasActCall {
  Target target;
  u64 x;     // for a gradient, the incoming one
  u64 bias;  // may be 0; for a gradient it is added to `kept`
  u64 kept;  // for a gradient, the forward call's result or input; may be 0 for kLinear
  u64 y;
  u64 sums;  // may be 0; [channels, sgo_bias_act_sum_count] partial sums of y, in Wide<T>
  i64 count, channels, step;
  ActivationOptions activation;
  ActivationMode mode;
  i32 sums_are_whole;  // `sums` is [channels] in the bias's dtype; for few elements, up to kLrelu
  i32 bias_is_wide;    // the bias's dtype is Wide<T> rather than T
  SGO_FIELDS(target, x, bias, kept, y, sums, count, channels, step, activation, mode,
             sums_are_whole, bias_is_wide)
};

#ifndef SGO_DEVICE_CODE
template <class T>
SGO_INLINE Activation<Wide<T>> activation_of(const BiasActCall& call) {
  return activation_of<T>(call.activation, call.mode, call.kept != 0);
}
#endif

SGO_DECLARE_CPU_KERNEL(bias_act, BiasActCall)

}  // namespace sgo
