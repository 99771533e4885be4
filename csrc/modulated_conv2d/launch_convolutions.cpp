// Picks the kernels and the grids for our own convolutions. They run on GPUs only.
#include "common/entry.h"
#include "driver/launch.h"
#include "modulated_conv2d/params.h"

namespace sgo {
namespace {

constexpr i64 kResidentTileBlocks = 2;  // on a multiprocessor; their registers allow no more
// With this many blocks for each place that one can run in, the last ones leave little idle.
constexpr i64 kGradientWaves = 4;
constexpr i64 kThinBlocksPerMultiprocessor = 4, kThinWarpsPerMultiprocessor = 64;
constexpr i32 kMinThinPixelThreads = 4, kMinThinSpan = 512;

bool is_aligned(const ConvolutionSizes& sizes) { return sizes.padding == 1; }
i32 result_side(i32 side, const ConvolutionSizes& sizes) { return side + 2 * sizes.padding - 2; }

bool suits_tiles(const Target& target, const ConvolutionSizes& sizes) {
  const i32 size = size_of(target.dtype);
  // The kernels step from plane to plane in 32 bits.
  const bool is_small = i64(sizes.height + 2) * (sizes.width + 2) < 1 << 28;
  const bool has_whole_rows = is_aligned(sizes) ? size <= 4 && sizes.width * size % 16 == 0
                                                : size == 2 && sizes.width % 2 == 0;
  return facts_of(target).image_sm >= 80 && is_inside(sizes.padding, 3) && is_small &&
         has_whole_rows;
}

Activation<float> activation_for(const Epilogue& epilogue) {
  return activation_of<float>(epilogue.activation, kForward, false);
}

template <class T, int kBlockOutputs, bool kIsAligned>
Status launch_tiles(const TiledConvolutionCall& call, const char* stem) {
  using G = ConvolutionTile<T, kBlockOutputs, kIsAligned>;
  const ConvolutionSizes& sizes = call.sizes;
  const Epilogue& epilogue = call.epilogue;
  const GpuFacts& gpu = facts_of(call.target);
  const i32 blocks = divide_up(sizes.outputs, kBlockOutputs);
  const i32 columns = divide_up(result_side(sizes.width, sizes), kTileColumns);
  const i32 rows = divide_up(result_side(sizes.height, sizes), G::kRows);
  const i64 tiles = i64(sizes.images) * blocks * columns * rows;
  constexpr i32 kBytes = sizeof(typename G::Shared);
  if (tiles > kMaxTiles / 2 || kBytes > gpu.most_shared_bytes) return kDeclined;
  const Activation<float> activation = activation_for(epilogue);
  const bool has_epilogue = epilogue.noise || epilogue.bias || activation.act != kLinear ||
                            activation.gain != 1 || activation.has_clamp;
  const TiledConvolutionParams p{call,
                                 activation,
                                 has_epilogue,
                                 make_divisor(blocks),
                                 make_divisor(columns),
                                 make_divisor(rows),
                                 u32(tiles)};
  return launch(call.target, {stem},
                {min(tiles, gpu.multiprocessors * kResidentTileBlocks), kTileThreads, kBytes}, &p);
}

// The two 16-bit types have the same sizes.
template <int kBlockOutputs>
Status launch_tiles(const TiledConvolutionCall& call, const char* aligned, const char* even) {
  if (call.target.dtype == kFloat32) return launch_tiles<float, kBlockOutputs, true>(call, aligned);
  if (is_aligned(call.sizes)) return launch_tiles<Float16, kBlockOutputs, true>(call, aligned);
  return call.epilogue.noise ? kDeclined : launch_tiles<Float16, kBlockOutputs, false>(call, even);
}

struct GradientGrid {
  WeightGradientParams params;
  const char* stem;
  Grid grid;
};

GradientGrid thin_gradient_grid(const WeightGradientCall& call) {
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

template <bool kIsAligned>
GradientGrid tiled_gradient_grid(const WeightGradientCall& call, const char* stem) {
  using G = GradientTile<Float16, kIsAligned>;
  const ConvolutionSizes& sizes = call.sizes;
  const i32 columns = divide_up(result_side(sizes.width, sizes), kTileColumns);
  const i32 tiles = columns * divide_up(result_side(sizes.height, sizes), G::kRows);
  const i32 inputs = divide_up(sizes.inputs, G::kChannels),
            outputs = divide_up(sizes.outputs, G::kChannels);
  const i64 blocks = i64(sizes.images) * inputs * outputs;
  // Each share costs memory for its sums, so one wave will do where it is nearly full.
  const i64 places = facts_of(call.target).multiprocessors * kResidentTileBlocks;
  const i64 waves = blocks * 2 * kGradientWaves <= places ? 1 : kGradientWaves;
  const i32 shares = i32(max<i64>(1, min<i64>(tiles, places * waves / blocks)));
  return {{call, shares * G::kHalves, 0, make_divisor(inputs), make_divisor(outputs),
           make_divisor(shares), make_divisor(columns), u32(tiles)},
          stem,
          {blocks * shares, kTileThreads, sizeof(typename G::Shared)}};
}

GradientGrid grid_for(const WeightGradientCall& call) {
  if (call.taps == 1) return thin_gradient_grid(call);
  return is_aligned(call.sizes)
             ? tiled_gradient_grid<true>(call, "modulated_tiles_weight_gradient_aligned")
             : tiled_gradient_grid<false>(call, "modulated_tiles_weight_gradient_even");
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_ENTRY(tiled_convolution, TiledConvolutionCall) {
  if (!suits_tiles(call.target, call.sizes)) return kDeclined;
  return call.fragment_block == 32
             ? launch_tiles<32>(call, "modulated_tiles_aligned_32", "modulated_tiles_even_32")
             : launch_tiles<64>(call, "modulated_tiles_aligned_64", "modulated_tiles_even_64");
}

SGO_EXPORT i64 sgo_image_weight_gradient_parts(const WeightGradientCall& call) {
  return grid_for(call).params.parts;
}

SGO_ENTRY(image_weight_gradient, WeightGradientCall) {
  if (call.taps != 1 && (size_of(call.target.dtype) != 2 || !suits_tiles(call.target, call.sizes)))
    return kDeclined;
  const GradientGrid found = grid_for(call);
  if (found.grid.shared_bytes > facts_of(call.target).most_shared_bytes) return kDeclined;
  return launch(call.target, {found.stem}, found.grid, &found.params);
}

SGO_ENTRY(thin_convolution, ThinConvolutionCall) {
  const Modulation& m = call.modulation;
  const i32 outputs = call.is_transposed ? m.inputs : m.outputs,
            vectors = call.pixels / kPixelsPerThread;
  const i64 wanted = facts_of(call.target).multiprocessors * kThinBlocksPerMultiprocessor;
  i32 threads = kThinThreads;
  while (threads > kMinThinPixelThreads &&
         (threads >= 2 * vectors || i64(call.images) * divide_up(vectors, threads) < wanted))
    threads /= 2;
  const ThinParams p{call, activation_for(call.epilogue), threads, divide_up(vectors, threads)};
  const i32 rows =
      max(max(m.inputs, m.outputs), threads < kThinThreads ? kThinThreads * kPixelsPerThread : 0);
  const Grid grid{i64(call.images) * p.blocks_per_image, kThinThreads,
                  i32(rows * kThinChannels * sizeof(float))};
  return launch(call.target,
                {outputs <= kThinChannels ? "modulated_thin_to_few" : "modulated_thin_from_few"},
                grid, &p);
}
