#include "driver/launch.h"

#include "common/status.h"
#include "driver/image.h"

namespace sgo {

constexpr i64 kMaxBlocks = 0x7fffffff;

const GpuFacts& facts_of(const Target& target) { return image_of(target).facts; }

bool multiplies_matrices(const Target& target) {
  return target.dtype != kFloat64 &&
         facts_of(target).image_sm >= (target.dtype == kFloat16 ? 75 : 80);
}

i32 blocks_that_fit(const GpuFacts& gpu, i32 shared_bytes) {
  return max(1, gpu.multiprocessor_shared_bytes / (shared_bytes + gpu.reserved_shared_bytes));
}

Status launch(const Target& target, Kernel kernel, Grid grid, const void* parameters) {
  static const char* const kSuffixes[] = {"_f16", "_bf16", "_f32", "_f64", ""};
  const char* const suffix = kSuffixes[kernel.is_typed ? target.dtype : kFloat64 + 1];
  Image& image = image_of(target);
  if (grid.blocks > kMaxBlocks)
    return fail("%s would need over 2^31 blocks; split the batch into several calls", kernel.stem);
  if (grid.shared_bytes > image.facts.most_shared_bytes)
    return fail("%s needs %d bytes of shared memory, and this GPU has %d", kernel.stem,
                grid.shared_bytes, image.facts.most_shared_bytes);
  if (target.is_dry_run) return kOk;

  return on_device(image, [&](cuda::Handle context) {
    cuda::Handle function;
    if (find_kernel(image, context, kernel.stem, suffix, function) != kOk) return kFailed;
    void* arguments[] = {const_cast<void*>(parameters)};
    SGO_CUDA(cuLaunchKernel, function, u32(grid.blocks), 1, 1, grid.threads, 1, 1,
             grid.shared_bytes, reinterpret_cast<cuda::Handle>(target.stream), arguments, nullptr);
    return kOk;
  });
}

}  // namespace sgo
