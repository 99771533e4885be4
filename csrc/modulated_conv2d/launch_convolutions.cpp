// Picks the kernels and the grids for our own convolutions. They run on GPUs only.
#include "common/entry.h"
#include "modulated_conv2d/convolutions.h"
#include "modulated_conv2d/launch_tiles.h"

namespace sgo {
namespace {

constexpr i64 kThinBlocksPerMultiprocessor = 4;
constexpr i32 kMinThinPixelThreads = 4;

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
                {min(tiles, places_for_tiles(gpu, kBytes)), kTileThreads, kBytes}, &p);
}

// The two 16-bit types have the same sizes.
template <int kBlockOutputs>
Status launch_tiles(const TiledConvolutionCall& call, const char* aligned, const char* even) {
  if (call.target.dtype == kFloat32) return launch_tiles<float, kBlockOutputs, true>(call, aligned);
  if (is_aligned(call.sizes)) return launch_tiles<Float16, kBlockOutputs, true>(call, aligned);
  return call.epilogue.noise ? kDeclined : launch_tiles<Float16, kBlockOutputs, false>(call, even);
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
