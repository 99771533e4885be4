// Picks the kernels and the grids for the gradients of each image's weights, on GPUs only.
#include "common/entry.h"
#include "modulated_conv2d/gradient_tiles.h"
#include "modulated_conv2d/launch_tiles.h"
#include "modulated_conv2d/params.h"

namespace sgo {
namespace {

// With this many blocks for each place that one can run in, the last ones leave little idle.
constexpr i64 kGradientWaves = 4;
constexpr i64 kThinWarpsPerMultiprocessor = 64;
constexpr i32 kMinThinSpan = 512;

template <class Params = WeightGradientParams>
struct GradientGrid {
  Params params;
  const char* stem;
  Grid grid;
};

GradientGrid<> thin_gradient_grid(const WeightGradientCall& call) {
  const ConvolutionSizes& sizes = call.sizes;
  const i32 wide = sizes.outputs <= kThinChannels ? sizes.inputs : sizes.outputs,
            pixels = sizes.height * sizes.width;
  const i64 strips = i64(sizes.images) * divide_up(wide, kThinGradientChannels);
  const i64 wanted =
      divide_up(facts_of(call.target).multiprocessors * kThinWarpsPerMultiprocessor, strips);
  const i32 span = round_up(i32(divide_up<i64>(pixels, wanted)), kMinThinSpan),
            parts = divide_up(pixels, span);
  return {{call, parts, span, {}, {}, {}, {}, 0},
          "modulated_thin_weight_gradient",
          {divide_up<i64>(strips * parts, kPassWarps), kPassThreads}};
}

template <class T, bool kIsAligned>
GradientGrid<> tiled_gradient_grid(const WeightGradientCall& call, const char* stem) {
  using G = GradientTile<T, kIsAligned>;
  const ConvolutionSizes& sizes = call.sizes;
  const i32 columns = divide_up(result_side(sizes.width, sizes), G::kColumns);
  const i32 tiles = columns * divide_up(result_side(sizes.height, sizes), G::kRows);
  const i32 inputs = divide_up(sizes.inputs, G::kChannels),
            outputs = divide_up(sizes.outputs, G::kChannels);
  const i64 blocks = i64(sizes.images) * inputs * outputs;
  const GpuFacts& gpu = facts_of(call.target);
  const i32 bytes = stages_for(has_async_copies(gpu)) * sizeof(typename G::Stage);
  // Each share costs memory for its sums, so one wave will do where it is nearly full.
  const i64 places = places_for_tiles(gpu, bytes);
  const i64 waves = blocks * 2 * kGradientWaves <= places ? 1 : kGradientWaves;
  const i32 shares = i32(max<i64>(1, min<i64>(tiles, places * waves / blocks)));
  return {{call, shares * G::kHalves, 0, make_divisor(inputs), make_divisor(outputs),
           make_divisor(shares), make_divisor(columns), u32(tiles)},
          stem,
          {blocks * shares, kTileThreads, bytes}};
}

GradientGrid<WarpgroupGradientParams> warpgroup_gradient_grid(const WeightGradientCall& call) {
  using G = GradientStrip;
  constexpr i32 kStepsOfOverhead = 16;  // for a block to start, and for its sums to be added up
  const ConvolutionSizes& sizes = call.sizes;
  const i32 inputs = divide_up(sizes.inputs, G::kChannels),
            outputs = divide_up(sizes.outputs, G::kChannels);
  const i64 blocks = i64(sizes.images) * inputs * outputs;
  const StripShares shares =
      share_strips(facts_of(call.target), sizes, G::kColumns, blocks, kStepsOfOverhead);
  return {{call, make_divisor(inputs), make_divisor(outputs), shares},
          "modulated_warpgroups_weight_gradient",
          {blocks * shares.count.value, G::kThreads, sizeof(G::Shared<u64>)}};
}

template <class Params>
Status launch_gradient(const GradientGrid<Params>& found) {
  const Target& target = found.params.call.target;
  if (found.grid.shared_bytes > facts_of(target).most_shared_bytes) return kDeclined;
  return launch(target, {found.stem}, found.grid, &found.params);
}

GradientGrid<> grid_for(const WeightGradientCall& call) {
  if (call.taps == 1) return thin_gradient_grid(call);
  // The two 16-bit types have the same sizes.
  if (!is_aligned(call.sizes))
    return tiled_gradient_grid<Float16, false>(call, "modulated_tiles_weight_gradient_even");
  const char* const stem = "modulated_tiles_weight_gradient_aligned";
  return call.target.dtype == kFloat32 ? tiled_gradient_grid<float, true>(call, stem)
                                       : tiled_gradient_grid<Float16, true>(call, stem);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_EXPORT i64 sgo_image_weight_gradient_parts(const WeightGradientCall& call) {
  return grid_for(call).params.parts;
}

SGO_ENTRY(image_weight_gradient, WeightGradientCall) {
  if (call.taps != 1 && !suits_tiles(call.target, call.sizes)) return kDeclined;
  return launch_gradient(grid_for(call));
}

// The same two for an image of sm_90a.
SGO_EXPORT i64 sgo_warpgroup_weight_gradient_parts(const WeightGradientCall& call) {
  return warpgroup_gradient_grid(call).params.shares.count.value;
}

SGO_ENTRY(warpgroup_weight_gradient, WeightGradientCall) {
  const bool is_served = call.target.dtype == kFloat16 && is_aligned(call.sizes) &&
                         suits_tiles(call.target, call.sizes);
  return is_served ? launch_gradient(warpgroup_gradient_grid(call)) : kDeclined;
}
