// Picks the grids for the float32 convolutions of split.h, on GPUs only.
#include "common/entry.h"
#include "driver/launch.h"
#include "modulated_conv2d/split.h"

namespace sgo {
namespace {

// Times, in those of a block's stage: for a block to start and to end, for the kernel that adds the
// parts to start, and for it to add one block's results.
constexpr double kBlockTime = 3, kAddingTime = 2, kPartTime = 0.03;
constexpr i32 kMostParts = 64;
constexpr i64 kMostPartBytes = 80 << 20;

struct SplitGrid {
  SplitParams params;
  i64 blocks;
};

i64 count_of(i64 images, i64 height, i64 width, i64 channels) {
  return images * height * width * channels;
}

// The kernels' offsets have 32 bits, and reach a little beyond the tensors.
bool suits(const SplitCall& call) {
  const SplitSizes& s = call.sizes;
  const i64 largest =
      max(max(count_of(s.images, s.height, s.width, s.channels),
              count_of(s.images, s.second_height, s.second_width, s.second_channels)),
          count_of(s.second_channels, s.taps_y, s.taps_x, s.channels));
  return call.target.dtype == kFloat32 && multiplies_matrices(call.target) && largest < 1 << 30 &&
         max(s.taps_y, s.taps_x) <= kMostSplitTaps && s.up <= min(s.taps_y, s.taps_x) &&
         i32(sizeof(SplitShared)) <= facts_of(call.target).most_shared_bytes;
}

// The number of parts that is done soonest. A multiprocessor runs one block at a time.
i32 parts_for(const Target& target, i64 blocks, i64 steps, i64 result_size) {
  const auto time_of = [&](i32 parts) {
    const i64 waves = divide_up<i64>(blocks * parts, facts_of(target).multiprocessors);
    return waves * (divide_up<i64>(steps, parts) + kBlockTime) +
           (parts > 1 ? kAddingTime + kPartTime * blocks * parts : 0);
  };
  i32 best = 1;
  for (i32 parts = 2; parts <= kMostParts && parts * result_size * 4 <= kMostPartBytes; parts++)
    if (time_of(parts) < time_of(best)) best = parts;
  return best;
}

SplitGrid grid_for(const SplitCall& call) {
  const SplitSizes& s = call.sizes;
  const i32 columns = divide_up(s.second_width, s.up), rows = divide_up(s.second_height, s.up);
  const i32 pixels = s.images * rows * columns, taps = s.taps_y * s.taps_x, phases = s.up * s.up;
  const bool is_gradient = call.is_weight_gradient;
  const i32 along = divide_up(is_gradient ? s.second_channels : pixels, kSplitSide);
  const i32 across = divide_up(is_gradient ? s.channels : s.second_channels, kSplitSide);
  const i64 blocks = i64(along) * across * (is_gradient ? taps : phases);
  const i64 steps = is_gradient ? divide_up(pixels, kSplitDepth)
                                : taps * divide_up(s.channels, kSplitDepth) / phases;
  const i64 size = is_gradient
                       ? count_of(s.second_channels, s.taps_y, s.taps_x, s.channels)
                       : count_of(s.images, s.second_height, s.second_width, s.second_channels);
  const i32 parts = parts_for(call.target, blocks, steps, size);
  return {{call, make_divisor(across), make_divisor(along), make_divisor(parts),
           make_divisor(columns), make_divisor(rows), pixels, i32(size)},
          blocks * parts};
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_EXPORT i64 sgo_split_product_parts(const SplitCall& call) {
  return grid_for(call).params.parts.value;
}

SGO_ENTRY(split_product, SplitCall) {
  if (!suits(call)) return kDeclined;
  const auto [p, blocks] = grid_for(call);
  const char* const stem =
      call.is_weight_gradient ? "modulated_split_weight_gradient" : "modulated_split_convolution";
  if (launch(call.target, {stem}, {blocks, kSplitThreads, sizeof(SplitShared)}, &p) != kOk)
    return kFailed;
  if (!call.parts) return kOk;
  return launch(call.target, {"modulated_split_sum"},
                {divide_up(p.result_size / 4, kSplitThreads), kSplitThreads}, &p);
}
