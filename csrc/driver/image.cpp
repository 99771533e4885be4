#include "driver/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/status.h"

namespace sgo {
namespace {

Status fail_to_allocate() { return fail("out of host memory while loading kernels"); }

template <class Item>
Item* first_of(Item* const& list) {
  return __atomic_load_n(&list, __ATOMIC_ACQUIRE);
}

// Returns the list's copy of `item`, or null.
template <class Item>
Item* add_to(Item*& list, const Item& item) {
  Item* const added = static_cast<Item*>(malloc(sizeof item));
  if (!added) return nullptr;
  *added = item;
  added->next = first_of(list);
  while (!__atomic_compare_exchange_n(&list, &added->next, added, true, __ATOMIC_RELEASE,
                                      __ATOMIC_ACQUIRE)) {
  }
  return added;
}

// Loading code is safe while a stream is captured, but the driver has to be told so.
template <class Action>
Status despite_capture(Action action) {
  i32 mode = cuda::kRelaxedCapture;
  cuda::cuThreadExchangeStreamCaptureMode(&mode);
  const Status status = action();
  cuda::cuThreadExchangeStreamCaptureMode(&mode);
  return status;
}

Status load_module(const Image& image, cuda::Handle& module) {
  return despite_capture([&] {
    SGO_CUDA(cuModuleLoadData, &module, image.code);
    return kOk;
  });
}

// A new context may get the address of a destroyed one. From CUDA 12 each has a number of its own.
Status context_key(cuda::Handle context, u64& key) {
  key = reinterpret_cast<u64>(context);
  if (cuda::cuCtxGetId) SGO_CUDA(cuCtxGetId, context, &key);
  return kOk;
}

Status find_module(Image& image, cuda::Handle context, Module*& module) {
  module = &image.primary;
  if (context == image.primary_context) return kOk;
  Module wanted{};
  if (context_key(context, wanted.context) != kOk) return kFailed;
  for (module = first_of(image.primary.next); module; module = module->next)
    if (module->context == wanted.context) return kOk;
  if (load_module(image, wanted.handle) != kOk) return kFailed;
  module = add_to(image.primary.next, wanted);
  return module ? kOk : fail_to_allocate();
}

Status look_up(const Image& image, const Module& module, Function& function) {
  char name[128];
  if (snprintf(name, sizeof name, "%s%s", function.stem, function.suffix) >= i32(sizeof name))
    return fail("the kernel name %s is too long", function.stem);
  return despite_capture([&] {  // a driver may load kernels one by one
    if (cuda::check(cuda::cuModuleGetFunction(&function.handle, module.handle, name), name) != kOk)
      return kFailed;
    // This only lifts a limit: each launch still gets what it asks for.
    if (image.facts.most_shared_bytes > kPortableSharedBytes)
      SGO_CUDA(cuFuncSetAttribute, function.handle, cuda::kMaxDynamicSharedBytes,
               image.facts.most_shared_bytes);
    return kOk;
  });
}

Status find_device(i32 ordinal, i32& device) {
  if (cuda::open() != kOk) return kFailed;
  SGO_CUDA(cuDeviceGet, &device, ordinal);
  return kOk;
}

Status set_up(Image& image, i32 ordinal) {
  if (find_device(ordinal, image.device) != kOk) return kFailed;
  GpuFacts& facts = image.facts;
  SGO_CUDA(cuDeviceGetAttribute, &facts.multiprocessors, cuda::kMultiprocessors, image.device);
  SGO_CUDA(cuDeviceGetAttribute, &facts.most_shared_bytes, cuda::kMostSharedBytes, image.device);
  facts.most_shared_bytes = max(facts.most_shared_bytes, kPortableSharedBytes);
  SGO_CUDA(cuDeviceGetAttribute, &facts.multiprocessor_shared_bytes,
           cuda::kMultiprocessorSharedBytes, image.device);
  SGO_CUDA(cuDeviceGetAttribute, &facts.reserved_shared_bytes, cuda::kReservedSharedBytes,
           image.device);
  SGO_CUDA(cuDevicePrimaryCtxRetain, &image.primary_context, image.device);
  cuda::Handle earlier;
  SGO_CUDA(cuCtxGetCurrent, &earlier);
  SGO_CUDA(cuCtxSetCurrent, image.primary_context);
  const Status status = load_module(image, image.primary.handle);
  SGO_CUDA(cuCtxSetCurrent, earlier);
  return status;
}

}  // namespace

Status find_kernel(Image& image, cuda::Handle context, const char* stem, const char* suffix,
                   cuda::Handle& kernel) {
  Module* module;
  if (find_module(image, context, module) != kOk) return kFailed;
  const Function* function = first_of(module->functions);
  while (function && (function->stem != stem || function->suffix != suffix))
    function = function->next;
  if (!function) {
    Function wanted{nullptr, stem, suffix, nullptr};
    if (look_up(image, *module, wanted) != kOk) return kFailed;
    function = add_to(module->functions, wanted);
    if (!function) return fail_to_allocate();
  }
  kernel = function->handle;
  return kOk;
}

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

Status sgo_load_image(i32 ordinal, const char* code, i32 size, i32 sm, u64* handle) {
  // The code follows the struct, and then the NUL that PTX needs.
  Image* const image = static_cast<Image*>(calloc(1, sizeof(Image) + size + 1));
  if (!image) return fail_to_allocate();
  image->code = static_cast<char*>(memcpy(image + 1, code, size));
  image->facts.image_sm = sm;
  const Status status = set_up(*image, ordinal);
  if (status == kOk)
    *handle = reinterpret_cast<u64>(image);
  else
    free(image);
  return status;
}
