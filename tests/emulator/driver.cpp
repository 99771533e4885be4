// A libcuda.so.1 with one GPU, whose memory is the host's and whose kernels are linked into it.
#include <dlfcn.h>
#include <stdio.h>

#include "block.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

constexpr int kNotFound = 500;

struct Parameters {
  alignas(8) char bytes[512];
};

struct Function {
  void (*call)(Parameters);
  char name[64];
} function;

void* current;

}  // namespace

EXPORT int cuInit(unsigned) { return 0; }
EXPORT int cuDriverGetVersion(int* version) { return *version = 99000, 0; }
EXPORT int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_NOT_FOUND", 0; }
EXPORT int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
EXPORT int cuDeviceGetName(char* name, int size, int) {
  return snprintf(name, size, "Emulated GPU"), 0;
}
// One multiprocessor, so that small images get the plans that large ones get on a real GPU.
EXPORT int cuDeviceGetAttribute(int* value, int attribute, int) {
  return *value = attribute == 75 ? 9 : attribute == 16, 0;
}
EXPORT int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &current, 0; }
EXPORT int cuCtxGetCurrent(void** context) { return *context = current, 0; }
EXPORT int cuCtxSetCurrent(void* context) { return current = context, 0; }
EXPORT int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
EXPORT int cuModuleLoadData(void** module, const void*) {
  *module = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return 0;
}

EXPORT int cuModuleGetFunction(Function** found, void* module, const char* name) {
  function.call = reinterpret_cast<void (*)(Parameters)>(dlsym(module, name));
  snprintf(function.name, sizeof function.name, "%s", name);
  *found = &function;
  return function.call ? 0 : kNotFound;
}

// Every kernel takes one struct too large for registers, so a larger one passes in its place.
EXPORT int cuLaunchKernel(Function*, unsigned blocks, unsigned, unsigned, unsigned threads,
                          unsigned, unsigned, unsigned shared_bytes, void*, void** arguments,
                          void**) {
  const auto kernel = [](const void* parameters) {
    function.call(*static_cast<const Parameters*>(parameters));
  };
  for (unsigned block = 0; block < blocks; block++)
    emulator::run_block(kernel, arguments[0], block, blocks, threads, shared_bytes);
  return 0;
}

EXPORT const char* emulator_last_kernel() { return function.name; }
