// The few functions of the CUDA driver that we use, opened at run time.
#pragma once

#include "api.h"

namespace sgo::cuda {

using Result = i32;  // 0 is success
using Handle = void*;

enum Attribute : i32 {
  kMultiprocessors = 16,
  kMajor = 75,
  kMinor = 76,
  kMultiprocessorSharedBytes = 81,
  kMostSharedBytes = 97,
  kReservedSharedBytes = 111
};
enum FunctionAttribute : i32 { kMaxDynamicSharedBytes = 8 };
constexpr i32 kRelaxedCapture = 2;

#define SGO_DRIVER_FUNCTIONS(FUNCTION)                         \
  FUNCTION(cuInit, u32)                                        \
  FUNCTION(cuDriverGetVersion, i32*)                           \
  FUNCTION(cuGetErrorName, Result, const char**)               \
  FUNCTION(cuDeviceGet, i32*, i32)                             \
  FUNCTION(cuDeviceGetName, char*, i32, i32)                   \
  FUNCTION(cuDeviceGetAttribute, i32*, Attribute, i32)         \
  FUNCTION(cuDevicePrimaryCtxRetain, Handle*, i32)             \
  FUNCTION(cuCtxGetCurrent, Handle*)                           \
  FUNCTION(cuCtxGetDevice, i32*)                               \
  FUNCTION(cuCtxSetCurrent, Handle)                            \
  FUNCTION(cuThreadExchangeStreamCaptureMode, i32*)            \
  FUNCTION(cuModuleLoadData, Handle*, const void*)             \
  FUNCTION(cuModuleGetFunction, Handle*, Handle, const char*)  \
  FUNCTION(cuFuncSetAttribute, Handle, FunctionAttribute, i32) \
  FUNCTION(cuLaunchKernel, Handle, u32, u32, u32, u32, u32, u32, u32, Handle, void**, void**)

#define SGO_DECLARE(name, ...) extern Result (*name)(__VA_ARGS__);
SGO_DRIVER_FUNCTIONS(SGO_DECLARE)
SGO_DECLARE(cuCtxGetId, Handle, u64*)  // null before CUDA 12
#undef SGO_DECLARE

// Loads and initialises the driver, unless that is done.
Status open();

Status check(Result result, const char* what);

}  // namespace sgo::cuda

// Calls a driver function, and returns from the caller if it fails.
#define SGO_CUDA(name, ...) \
  if (sgo::cuda::check(sgo::cuda::name(__VA_ARGS__), #name) != sgo::kOk) return sgo::kFailed
