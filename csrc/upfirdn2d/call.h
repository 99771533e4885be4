// The call of upfirdn2d.
#pragma once

#include "api.h"

namespace sgo {

struct Upfirdn2dCall {
  Target target;
  Tensor x, y;
  Filter filter;
  double gain;
  i32 up_x, up_y, down_x, down_y, pad_x, pad_y;
  SGO_FIELDS(target, x, y, filter, gain, up_x, up_y, down_x, down_y, pad_x, pad_y)
};

SGO_DECLARE_CPU_KERNEL(upfirdn2d, Upfirdn2dCall)

}  // namespace sgo
