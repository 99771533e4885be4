// The calls from which ops/modulated_conv2d builds the operator.
//
// Image n is convolved with weight[o, i, tap] * styles[n, i] * input_gain[n, i] * c[n, o], where c
// is `weight_gain`, times the demodulation if there is one. Either each image gets those weights of
// its own, or all share one set, and the images are scaled before and after the convolution.
//
// Images are dense, in the target's dtype T, and start on 16 bytes. So do packed weights. All other
// tensors are contiguous and in Wide<T>.
#pragma once

#include "common/activation.h"

namespace sgo {

enum Normalization : i32 { kAsGiven, kByMaximum, kByRootMeanSquare };

struct Modulation {
  u64 weight;      // [outputs, inputs, taps]
  u64 styles;      // [images, inputs]; 0 for a plain convolution, and then `images` is 1
  u64 input_gain;  // may be 0
  double weight_gain;
  i32 images, outputs, inputs, taps;
  i32 gain_image_stride, gain_input_stride;
  i32 demodulate;
  Normalization normalization;
  SGO_FIELDS(weight, styles, input_gain, weight_gain, images, outputs, inputs, taps,
             gain_image_stride, gain_input_stride, demodulate, normalization)
};

// What follows the convolution: activation(value + noise * noise_gain + bias).
struct Epilogue {
  u64 noise;       // [images or 1, pixels], on 16 bytes; may be 0, as may the next two
  u64 noise_gain;  // one number
  u64 bias;
  i64 noise_image_stride;
  ActivationOptions activation;  // linear, relu or lrelu
  SGO_FIELDS(noise, noise_gain, bias, noise_image_stride, activation)
};

// Where weights, or their gradients, lie in memory.
struct WeightLayout {
  i64 image_stride, output_stride, input_stride, tap_stride;
  i32 outputs, inputs;  // with the zeros that pad them
  i32 reverses_taps;
  // If not 0, the strides within an image do not count: the weights are the tensor-core fragments
  // of tiles.h, for blocks of this many output channels.
  i32 fragment_block;
  i32 is_transposed;      // the fragments' output channels are the weight's inputs
  i32 is_for_warpgroups;  // the fragments are those of warpgroup_tiles.h instead
  SGO_FIELDS(image_stride, output_stride, input_stride, tap_stride, outputs, inputs, reverses_taps,
             fragment_block, is_transposed, is_for_warpgroups)
};

struct Piece {
  u64 data;
  i64 count;  // 0 for an absent tensor
  SGO_FIELDS(data, count)
};

// Copies the small tensors into one array, in this order, for the backward pass.
struct KeepCall {
  Target target;
  Piece noise, weight, styles, b, input_gain, noise_gain, f;
  u64 kept;
  SGO_FIELDS(target, noise, weight, styles, b, input_gain, noise_gain, f, kept)
};

// Makes the weights for a convolution.
struct PackWeightsCall {
  Target target;
  Modulation modulation;
  u64 packed;
  u64 factors;  // see Factors in weights.h; 0 where that says that none are needed
  WeightLayout layout;
  i32 are_shared;
  i32 batch;  // the images of the Factors
  SGO_FIELDS(target, modulation, packed, factors, layout, are_shared, batch)
};

// Turns what the images' gradients left behind into the gradients of the small tensors.
struct ParameterGradientsCall {
  Target target;
  Modulation modulation;
  // The gradient of the packed weights: in T if they were shared, and then it may be 0; else in
  // Wide<T>, and 0 only if neither the weight's nor the styles' gradient is wanted.
  u64 packed_gradient;
  u64 factors;      // of shared weights; may be 0
  u64 output_sums;  // of a kThroughActivation pass; may be 0
  u64 input_sums;   // of a kScaleAndDot pass; may be 0
  // The results. Each may be 0.
  u64 weight_gradient, styles_gradient, bias_gradient, noise_gain_gradient;
  u64 scratch;  // [images * inputs + 1, outputs]
  WeightLayout layout;
  i32 batch;  // the images of output_sums, which a plain convolution has too
  i32 output_parts, input_parts;
  i32 are_shared;
  i32 lacks_result;  // output_sums have no kSumByOther. Shared weights must then serve one image
  i32 is_fitted;     // the factors are a Fit, and T is float16 whatever the images are
  SGO_FIELDS(target, modulation, packed_gradient, factors, output_sums, input_sums, weight_gradient,
             styles_gradient, bias_gradient, noise_gain_gradient, scratch, layout, batch,
             output_parts, input_parts, are_shared, lacks_result, is_fitted)
};

// With v from the source, s the channel's scale, and `other` a second image:
enum PassMode : i32 {
  kScaleAndFinish,     // epilogue(v * s)
  kThroughActivation,  // g * s, where g is v times the activation's slope at the result `other`
  kScaleAndDot,        // v * s
};
// The sums that a pass leaves for each image, channel and part. kScaleAndDot has only the first.
enum PassSum : i32 {
  kSumByOther,  // of v * other; or, through an activation, of g times the convolution's share
  kSumOfGradient,
  kSumByNoise,
  kPassSums,
};

// How float32 images are kept while their channels are last. Other dtypes stay as they are.
enum PixelForm : i32 {
  kAsPlanar,
  // Some of cuDNN's TF32 kernels cut off the last bits of their operands, which makes an error 2.6
  // times that of rounding them.
  kRoundedToTf32,
  kNarrowed,  // to float16, in a backward pass: see fit.h
};

// One pass over images, which can also change their layout.
struct PassCall {
  Target target;
  u64 source, result;
  u64 other;  // planar; may be 0
  // The convolution's share of the result, planar. kScaleAndFinish writes the first, which is v *
  // s, and kThroughActivation reads the second, or else works it out from `other`. Each may be 0.
  u64 bare_result, convolved;
  u64 factors;  // may be 0; the scales are [images, channels] from `scales_offset` on
  u64 sums;     // [images, channels, kPassSums, sgo_modulated_pass_parts]; may be 0
  Epilogue epilogue;
  i64 scales_offset;
  i32 images, channels, pixels;
  // 0 for planar images. Otherwise channels are last, padded to this many, and `pixels` is a
  // multiple of 4. At most one side is like that, on a GPU only, and never for float64.
  i32 source_pitch, result_pitch;
  PassMode mode;
  PixelForm pixel_form;
  SGO_FIELDS(target, source, result, other, bare_result, convolved, factors, sums, epilogue,
             scales_offset, images, channels, pixels, source_pitch, result_pitch, mode, pixel_form)
};

// A kScaleAndFinish pass from channels-last to planar or back, with a filter. On a GPU only. It
// declines all but 4x4 taps and planar images whose width is a multiple of 4. On the way to
// channels-last there is no epilogue.
struct BlurPassCall {
  Target target;
  Tensor source, result;  // channels that are last may be padded
  u64 bare_result;        // as for a PassCall
  Filter filter;
  u64 factors;  // likewise
  Epilogue epilogue;
  double filter_gain;
  i64 scales_offset;
  i32 pad_x, pad_y;
  i32 is_to_pixels;
  PixelForm pixel_form;
  SGO_FIELDS(target, source, result, bare_result, filter, factors, epilogue, filter_gain,
             scales_offset, is_to_pixels, pixel_form, pad_x, pad_y)
};

// The sizes of a convolution with stride 1, on planar images.
struct ConvolutionSizes {
  i32 images, inputs, outputs;
  i32 height, width;  // of x
  i32 padding;
  SGO_FIELDS(images, inputs, outputs, height, width, padding)
};

// The gradient of each image's weights: 3x3 on tensor cores, or 1x1 with few channels on one side.
// The warpgroups' entry lays out each part as [taps, outputs, inputs].
struct WeightGradientCall {
  Target target;
  u64 x, dy;
  u64 parts;  // [images, sgo_image_weight_gradient_parts, outputs, inputs, taps], to be summed
  ConvolutionSizes sizes;
  i32 taps;
  SGO_FIELDS(target, x, dy, parts, sizes, taps)
};

SGO_DECLARE_CPU_KERNEL(keep_operands, KeepCall)
SGO_DECLARE_CPU_KERNEL(pack_weights, PackWeightsCall)
SGO_DECLARE_CPU_KERNEL(parameter_gradients, ParameterGradientsCall)
SGO_DECLARE_CPU_KERNEL(modulated_pass, PassCall)

}  // namespace sgo
