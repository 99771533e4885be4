#include "driver/cuda.h"

#include "common/status.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace sgo::cuda {

#define SGO_DEFINE(name, ...) Result (*name)(__VA_ARGS__);
SGO_DRIVER_FUNCTIONS(SGO_DEFINE)
SGO_DEFINE(cuCtxGetId, Handle, u64*)

namespace {

#ifdef _WIN32
void* open_library() {
  void* const library = LoadLibraryA("nvcuda.dll");
  if (!library) fail("the NVIDIA driver (nvcuda.dll) can't be loaded: error %lu", GetLastError());
  return library;
}
void* find(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
#else
void* open_library() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("the NVIDIA driver can't be loaded: %s", dlerror());
  return library;
}
void* find(void* library, const char* name) { return dlsym(library, name); }
#endif

bool is_open;

}  // namespace

Status open() {
  if (is_open) return kOk;
  void* const library = open_library();
  if (!library) return kFailed;
#define SGO_FIND(name, ...)                                      \
  name = reinterpret_cast<decltype(name)>(find(library, #name)); \
  if (!name) return fail("the NVIDIA driver is too old: it lacks " #name);
  SGO_DRIVER_FUNCTIONS(SGO_FIND)
  cuCtxGetId = reinterpret_cast<decltype(cuCtxGetId)>(find(library, "cuCtxGetId"));
  SGO_CUDA(cuInit, 0);
  is_open = true;
  return kOk;
}

Status check(Result result, const char* what) {
  if (result == 0) return kOk;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  return fail("%s gave %s (%d)", what, name ? name : "an unknown error", result);
}

}  // namespace sgo::cuda
