// Fits the operands of a backward pass with shared weights into float16's range. On GPUs only.
//
// float16 has TF32's digits, and the libraries multiply it two to four times as fast. But it lacks
// the range. So the operands are measured, and then scaled by powers of two, which cancel exactly:
// the result's gradient for each image and channel, x for each channel, and the weights as a whole.
// The scales are the largest with which the Cauchy-Schwarz inequality rules out any overflow.
#pragma once

#include "modulated_conv2d/weights.h"

namespace sgo {

struct FitCall {
  Target target;  // its dtype is the images'
  Modulation modulation;
  u64 dy, x;      // planar; x is 0 unless the weights' gradient is wanted
  Filter filter;  // beside the convolution
  u64 packed;     // in float16
  u64 fit;        // sgo_fit_gradients_floats; it starts with a Fit of weights.h
  WeightLayout layout;
  double dy_gain;  // the most that the activation's derivative multiplies by
  double filter_gain;
  i32 is_filter_first;  // in the forward pass
  i32 images, dy_pixels, x_pixels;
  SGO_FIELDS(target, modulation, dy, x, filter, packed, fit, layout, dy_gain, filter_gain,
             is_filter_first, images, dy_pixels, x_pixels)
};

// Planes of an operand, each cut into parts. Each part gets an e, such that its size is below 2^e.
struct Measured {
  u64 data, exponents;
  i32 planes, values, parts, span;
};

struct FitParams {
  FitCall call;
  Measured dy, x, weight;
  u64 factors;        // the plain Factors, whose rows are changed to those for packing
  u64 shifts;         // scratch: [images + outputs + inputs]
  i32 dy_top, x_top;  // the exponents to scale their parts' norms to
  i32 weight_top;     // likewise for the largest weight
};

}  // namespace sgo
