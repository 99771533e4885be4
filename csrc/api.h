// The library's C interface. python/stylegan_ops/native/calls.py packs these structs.
//
// The library trusts its caller for shapes, strides and pointers. Operators may be called from any
// thread; the caller serialises sgo_describe_gpu and sgo_load_image.
#pragma once

#include "common/base.h"

namespace sgo {

enum Status : i32 {
  kOk,
  kFailed,    // sgo_last_error says why
  kDeclined,  // nothing was done: the caller composes the result from smaller calls
};
enum Dtype : i32 { kFloat16, kBFloat16, kFloat32, kFloat64 };
enum Operator : i32 { kBiasAct, kUpfirdn2d, kFilteredLrelu, kOperatorCount };

struct Target {
  i32 call_size;  // of the struct that starts with this one, as the caller lays it out
  Dtype dtype;
  i32 device;   // a GPU's ordinal, or -1 for the CPU
  i32 threads;  // on the CPU
  u64 stream;   // on a GPU
};

// Images of shape [batch, channels, height, width]. Strides count elements.
struct Tensor {
  u64 data;
  i64 batch, channels;
  i32 height, width;
  i64 batch_stride, channel_stride, row_stride, column_stride;
};

// Contiguous taps: float64 for float64 images, otherwise float32.
struct Filter {
  u64 data;  // 0 for the single tap 1
  i32 height, width;
  i32 is_separable;  // `width` taps that stand for their outer product
  i32 flip;          // correlate rather than convolve
};

enum Act : i32 { kLinear = 1, kRelu, kLrelu, kTanh, kSigmoid, kElu, kSelu, kSoftplus, kSwish };
enum BiasActMode : i32 { kForward, kGradientFromOutput, kGradientFromInput };

// x, kept and y are `count` consecutive elements, and element i has channel i / step % channels.
struct BiasActCall {
  Target target;
  u64 x;     // for a gradient, the incoming one
  u64 bias;  // may be 0; for a gradient it is added to `kept`
  u64 kept;  // for a gradient, the forward call's result or input; may be 0 for kLinear
  u64 y;
  u64 sums;  // may be 0; [channels, sgo_bias_act_sum_count] partial sums of y, in the filters'
             // dtype
  i64 count, channels, step;
  double alpha, gain, clamp;
  Act act;
  BiasActMode mode;
  i32 upstream;        // see Spec in ops/bias_act.py
  i32 sums_are_whole;  // `sums` is [channels] in x's dtype; for few elements and up to kLrelu
};

struct Upfirdn2dCall {
  Target target;
  Tensor x, y;
  Filter filter;
  double gain;
  i32 up_x, up_y, down_x, down_y, pad_x, pad_y;
};

enum SignMode : i32 { kNoSigns, kWriteSigns, kReadSigns };

struct FilteredLreluCall {
  Target target;
  Tensor x, y;
  Filter up_filter, down_filter;
  u64 bias;   // may be 0
  u64 signs;  // [batch, channels, sign_words, sign_rows]; see filtered_lrelu/activation.h
  double gain, slope, clamp;
  i32 up, down, pad_x, pad_y;
  SignMode sign_mode;
  i32 sign_words, sign_rows;
  i32 sign_x, sign_y;  // when reading, where sample (0, 0) lies in the record
  i32 precise;         // never round an intermediate to 16 bits
};

struct GpuInfo {
  i32 sm;
  i32 driver;  // 1000 * major + 10 * minor of the newest CUDA that it knows
  char name[120];
};

static_assert(sizeof(BiasActCall) == 128 && sizeof(Upfirdn2dCall) == 208, "update calls.py too");
static_assert(sizeof(FilteredLreluCall) == 280 && sizeof(GpuInfo) == 128, "update calls.py too");

}  // namespace sgo

#ifndef SGO_DEVICE_CODE

#ifdef _WIN32
#define SGO_EXPORT extern "C" __declspec(dllexport)
#else
#define SGO_EXPORT extern "C" __attribute__((visibility("default")))
#endif

SGO_EXPORT const char* sgo_last_error();  // of this thread
SGO_EXPORT const char* sgo_cpu_variant();
SGO_EXPORT sgo::Status sgo_describe_gpu(sgo::i32 device, sgo::GpuInfo* info);
// `image` is a cubin, or PTX that ends with a NUL, compiled for `sm`.
SGO_EXPORT sgo::Status sgo_load_image(sgo::i32 device, sgo::Operator op, const void* image,
                                      sgo::i32 sm);

SGO_EXPORT sgo::Status sgo_bias_act(const sgo::BiasActCall* call);
// How many partial sums this call gives for each channel, or 0 if no kernel can fill it.
SGO_EXPORT sgo::i64 sgo_bias_act_sum_count(const sgo::BiasActCall* call);
SGO_EXPORT sgo::Status sgo_upfirdn2d(const sgo::Upfirdn2dCall* call);
SGO_EXPORT sgo::Status sgo_filtered_lrelu(const sgo::FilteredLreluCall* call);

#endif
