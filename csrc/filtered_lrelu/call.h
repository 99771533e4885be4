// The call of filtered_lrelu.
#pragma once

#include "api.h"

namespace sgo {

enum SignMode : i32 { kNoSigns, kWriteSigns, kReadSigns };

struct FilteredLreluCall {
  Target target;
  Tensor x, y;
  Filter up_filter, down_filter;
  u64 bias;   // may be 0
  u64 signs;  // [batch, channels, sign_words, sign_rows]; see activation.h
  double gain, slope, clamp;
  i32 up, down, pad_x, pad_y;
  SignMode sign_mode;
  i32 sign_words, sign_rows;
  i32 sign_x, sign_y;  // when reading, where sample (0, 0) lies among the signs
  i32 precise;         // never round an intermediate to 16 bits
  i32 bias_is_wide;    // the bias's dtype is Wide<T> rather than T
  SGO_FIELDS(target, x, y, up_filter, down_filter, bias, signs, gain, slope, clamp, up, down, pad_x,
             pad_y, sign_mode, sign_words, sign_rows, sign_x, sign_y, precise, bias_is_wide)
};

SGO_DECLARE_CPU_KERNEL(filtered_lrelu, FilteredLreluCall)

}  // namespace sgo
