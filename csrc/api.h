// The library's C interface, and the parts from which each operator's call.h builds its calls.
//
// A call is a struct that starts with a Target. Python holds no copy of its layout: it asks the
// library for the fields (common/entry.h) and fills them by name. Every u64 field is an address.
//
// The library trusts its caller for shapes, strides and addresses. Calls may come from any thread;
// the caller serialises sgo_describe_gpu and sgo_load_image.
#pragma once

#include "common/base.h"

// Lists a struct's fields for common/entry.h. The binding fails to compile if one is left out.
#ifdef SGO_DEVICE_CODE
#define SGO_FIELDS(...)
#else
#define SGO_FIELDS(...)                           \
  template <class Visit>                          \
  void visit_fields(Visit visit) const {          \
    visit(#__VA_ARGS__, __VA_ARGS__);             \
    [[maybe_unused]] auto& [__VA_ARGS__] = *this; \
  }
#endif

// Declares an operator's function in cpu.cpp, which is compiled once for each instruction set.
#ifdef SGO_DEVICE_CODE
#define SGO_DECLARE_CPU_KERNEL(name, Call)
#else
#define SGO_DECLARE_CPU_KERNEL(name, Call) \
  namespace baseline {                     \
  Status name(const Call&);                \
  }                                        \
  namespace avx2 {                         \
  Status name(const Call&);                \
  }
#endif

namespace sgo {

enum Status : i32 {
  kOk,
  kFailed,    // sgo_last_error says why
  kDeclined,  // no kernel suits these sizes: the caller composes the result from smaller calls
};
enum Dtype : i32 { kFloat16, kBFloat16, kFloat32, kFloat64 };

struct Target {
  u64 image;   // from sgo_load_image; 0 for the CPU
  u64 stream;  // on a GPU
  Dtype dtype;
  i32 threads;     // on the CPU
  i32 is_dry_run;  // do nothing, but give the status. That never depends on the addresses
  SGO_FIELDS(image, stream, dtype, threads, is_dry_run)
};

// Images of shape [batch, channels, height, width]. Strides count elements.
struct Tensor {
  u64 data;
  i64 batch, channels;
  i32 height, width;
  i64 batch_stride, channel_stride, row_stride, column_stride;
  SGO_FIELDS(data, batch, channels, height, width, batch_stride, channel_stride, row_stride,
             column_stride)
};

// Contiguous taps: float64 for float64 images, otherwise float32.
struct Filter {
  u64 data;  // 0 for the single tap 1
  i32 height, width;
  i32 is_separable;  // `width` taps that stand for their outer product
  i32 flip;          // correlate rather than convolve
  SGO_FIELDS(data, height, width, is_separable, flip)
};

struct GpuInfo {
  i32 sm;
  i32 driver;  // 1000 * major + 10 * minor of the newest CUDA that it knows
  char name[120];
};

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
// `code` is a cubin or PTX, compiled for `sm`. `image` receives the handle that calls pass.
SGO_EXPORT sgo::Status sgo_load_image(sgo::i32 device, const char* code, sgo::i32 size, sgo::i32 sm,
                                      sgo::u64* image);

#endif
