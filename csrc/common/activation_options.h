// The activation of a call: clamp(gain * act(t)).
#pragma once

#include "api.h"

namespace sgo {

enum Act : i32 { kLinear = 1, kRelu, kLrelu, kTanh, kSigmoid, kElu, kSelu, kSoftplus, kSwish };
enum ActivationMode : i32 { kForward, kGradientFromOutput, kGradientFromInput };

struct ActivationOptions {
  double alpha, gain, clamp;
  Act act;
  i32 nvlabs_numerics;  // see Spec in ops/bias_act/spec.py
  SGO_FIELDS(alpha, gain, clamp, act, nvlabs_numerics)
};

}  // namespace sgo
