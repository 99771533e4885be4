// The call of upfirdn2d.
#pragma once

#include "api.h"

namespace sgo {

struct Upfirdn2dCall {
  Target target;
  Tensor x, y;
  // It is added to the result, and laid out like it. May be 0. All but a GPU's upsampling of planar
  // float32 with 4x4 taps declines it.
  u64 addend;
  Filter filter;
  double gain;
  i32 up_x, up_y, down_x, down_y, pad_x, pad_y;
  SGO_FIELDS(target, x, y, addend, filter, gain, up_x, up_y, down_x, down_y, pad_x, pad_y)
};

SGO_DECLARE_CPU_KERNEL(upfirdn2d, Upfirdn2dCall)

}  // namespace sgo
