// A libcuda.so.1 with one GPU, whose memory is the host's and whose images are shared libraries.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "block.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

constexpr int kInvalidDevice = 101, kNotFound = 500;

struct Parameters {
  alignas(8) char bytes[512];
};

struct Function {
  void (*call)(Parameters);
  char name[64];
};

const Function* last;
char launched[1 << 16];  // the names of the latest kernels, each followed by a space

void* current;
int sm = 90;

}  // namespace

EXPORT int cuInit(unsigned) { return 0; }
EXPORT int cuDriverGetVersion(int* version) { return *version = 99000, 0; }
EXPORT int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_NOT_FOUND", 0; }
EXPORT int cuDeviceGet(int* device, int ordinal) {
  return *device = 0, ordinal ? kInvalidDevice : 0;
}
EXPORT int cuDeviceGetName(char* name, int size, int) {
  return snprintf(name, size, "Emulated GPU"), 0;
}
// One multiprocessor, so that small images get the grids that large ones get on a real GPU.
EXPORT int cuDeviceGetAttribute(int* value, int attribute, int) {
  const int shared = (sm == 75 ? 64 : 228) << 10;
  const int values[][2] = {{16, 1}, {75, sm / 10}, {76, sm % 10}, {81, shared}, {97, shared}};
  *value = 0;
  for (const auto& pair : values)
    if (pair[0] == attribute) *value = pair[1];
  return 0;
}
EXPORT int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &current, 0; }
EXPORT int cuCtxGetCurrent(void** context) { return *context = current, 0; }
EXPORT int cuCtxGetDevice(int* device) { return *device = 0, 0; }
EXPORT int cuFuncSetAttribute(Function*, int, int) { return 0; }
EXPORT int cuCtxSetCurrent(void* context) { return current = context, 0; }
EXPORT int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
EXPORT int cuModuleLoadData(void** module, const char* path) {
  return (*module = dlopen(path, RTLD_NOW)) ? 0 : kNotFound;
}

EXPORT int cuModuleGetFunction(Function** found, void* module, const char* name) {
  Function& function = *static_cast<Function*>(malloc(sizeof(Function)));
  function.call = reinterpret_cast<void (*)(Parameters)>(dlsym(module, name));
  snprintf(function.name, sizeof function.name, "%s", name);
  *found = &function;
  return function.call ? 0 : kNotFound;
}

// Every kernel takes one struct too large for registers, so a larger one passes in its place.
EXPORT int cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned, unsigned threads,
                          unsigned, unsigned, unsigned shared_bytes, void*, void** arguments,
                          void**) {
  last = function;
  if (strlen(launched) + sizeof last->name >= sizeof launched) launched[0] = 0;
  strcat(strcat(launched, last->name), " ");
  const auto kernel = [](const void* parameters) {
    last->call(*static_cast<const Parameters*>(parameters));
  };
  for (unsigned block = 0; block < blocks; block++)
    emulator::run_block(kernel, arguments[0], block, blocks, threads, shared_bytes);
  return 0;
}

EXPORT void emulator_become(int generation) { sm = generation; }
EXPORT const char* emulator_last_kernel() { return last->name; }
EXPORT const char* emulator_kernels() { return launched; }
EXPORT void emulator_forget_kernels() { launched[0] = 0; }
