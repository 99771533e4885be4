#include "driver/launch.h"

#include <string.h>

#include "common/status.h"
#include "driver/cuda.h"

namespace sgo {
namespace {

constexpr i32 kMaxDevices = 256;
constexpr i64 kMaxBlocks = 0x7fffffff;

struct Image {
  cuda::Handle module;
  i32 sm;
};

struct Device {
  cuda::Handle context;
  i32 multiprocessors;
  Image images[kOperatorCount];
} devices[kMaxDevices];

// Runs `action` in the context. A new thread has none, and torch's current device may be another.
template <class Action>
Status in_context(cuda::Handle context, Action action) {
  cuda::Handle earlier;
  SGO_CUDA(cuCtxGetCurrent, &earlier);
  if (earlier == context) return action();
  SGO_CUDA(cuCtxSetCurrent, context);
  const Status status = action();
  SGO_CUDA(cuCtxSetCurrent, earlier);
  return status;
}

// Loading code is safe while a stream is captured, but the driver has to be told so.
template <class Action>
cuda::Result despite_capture(Action action) {
  i32 mode = cuda::kRelaxedCapture;
  cuda::cuThreadExchangeStreamCaptureMode(&mode);
  const cuda::Result result = action();
  cuda::cuThreadExchangeStreamCaptureMode(&mode);
  return result;
}

Status find_device(i32 ordinal, i32& device) {
  if (!is_inside(ordinal, kMaxDevices)) return fail("device %d is out of range", ordinal);
  if (cuda::open() != kOk) return kFailed;
  SGO_CUDA(cuDeviceGet, &device, ordinal);
  return kOk;
}

}  // namespace

Status launch(const Target& target, Kernel kernel, Grid grid, const void* parameters) {
  static const char* const kSuffixes[] = {"_f16", "_bf16", "_f32", "_f64"};
  char name[64];
  strcat(strcpy(name, kernel.stem), kernel.is_typed ? kSuffixes[target.dtype] : "");
  if (grid.blocks > kMaxBlocks)
    return fail("%s would need over 2^31 blocks; split the batch into several calls", name);

  const Device& device = devices[target.device];
  return in_context(device.context, [&] {
    cuda::Handle function;
    const cuda::Result found = despite_capture([&] {  // a driver may load kernels one by one
      return cuda::cuModuleGetFunction(&function, device.images[kernel.op].module, name);
    });
    if (cuda::check(found, name) != kOk) return kFailed;
    void* arguments[] = {const_cast<void*>(parameters)};
    SGO_CUDA(cuLaunchKernel, function, u32(grid.blocks), 1, 1, grid.threads, 1, 1,
             grid.shared_bytes, reinterpret_cast<cuda::Handle>(target.stream), arguments, nullptr);
    return kOk;
  });
}

i32 image_sm(const Target& target, Operator op) { return devices[target.device].images[op].sm; }

i32 multiprocessors(const Target& target) { return devices[target.device].multiprocessors; }

}  // namespace sgo

using namespace sgo;

Status sgo_describe_gpu(i32 ordinal, GpuInfo* info) {
  i32 device, major, minor;
  if (find_device(ordinal, device) != kOk) return kFailed;
  SGO_CUDA(cuDriverGetVersion, &info->driver);
  SGO_CUDA(cuDeviceGetName, info->name, sizeof info->name, device);
  SGO_CUDA(cuDeviceGetAttribute, &major, cuda::kMajor, device);
  SGO_CUDA(cuDeviceGetAttribute, &minor, cuda::kMinor, device);
  info->sm = 10 * major + minor;
  return kOk;
}

Status sgo_load_image(i32 ordinal, Operator op, const void* image, i32 sm) {
  i32 handle;
  if (find_device(ordinal, handle) != kOk) return kFailed;
  Device& device = devices[ordinal];
  if (!device.context) {
    SGO_CUDA(cuDeviceGetAttribute, &device.multiprocessors, cuda::kMultiprocessors, handle);
    SGO_CUDA(cuDevicePrimaryCtxRetain, &device.context, handle);
  }
  return in_context(device.context, [&] {
    cuda::Handle module;
    const cuda::Result loaded =
        despite_capture([&] { return cuda::cuModuleLoadData(&module, image); });
    if (cuda::check(loaded, "cuModuleLoadData") != kOk) return kFailed;
    device.images[op] = {module, sm};
    return kOk;
  });
}
