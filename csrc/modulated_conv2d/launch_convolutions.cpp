// Picks the kernels and the grids for our own convolutions. They run on GPUs only.
#include "common/entry.h"
#include "modulated_conv2d/convolutions.h"
#include "modulated_conv2d/launch_tiles.h"
#include "modulated_conv2d/warpgroup_tiles.h"

namespace sgo {
namespace {

constexpr i64 kThinBlocksPerMultiprocessor = 4;
constexpr i32 kMinThinPixelThreads = 4;

Activation<float> activation_for(const Epilogue& epilogue) {
  return activation_of<float>(epilogue.activation, kForward, false);
}

template <class Call>
bool is_served(const Call& call) {
  const Activation<float> a = activation_for(call.epilogue);
  // The kernels count the vectors of the weights and of the noise in 32 bits.
  const i64 image_bytes = max(call.fragments_image_stride * size_of(call.target.dtype),
                              call.epilogue.noise_image_stride * 4);
  return suits_tiles(call.target, call.sizes) && a.gain > 0 && 0 < a.alpha && a.alpha <= 1 &&
         call.sizes.images * image_bytes / 16 < 1ll << 32;
}

// The shared memory of Tile<T, kIsAsync> on the target. The two 16-bit types have the same sizes.
template <template <class, bool> class Tile>
i32 shared_bytes(const Target& target) {
  if (target.dtype == kFloat32) return sizeof(typename Tile<float, true>::Shared);
  return has_async_copies(facts_of(target)) ? sizeof(typename Tile<Float16, true>::Shared)
                                            : sizeof(typename Tile<Float16, false>::Shared);
}

// A kernel whose blocks walk through tiles of the result.
struct TileKernel {
  const char* stem;
  i32 outputs, columns, rows;  // of a tile
  i32 threads, shared_bytes;

  struct Counts {
    i32 output_blocks, columns, rows;
    i64 all;
  };

  Counts tiles(const ConvolutionSizes& sizes) const {
    const i32 blocks = divide_up(sizes.outputs, outputs),
              across = divide_up(result_side(sizes.width, sizes), columns),
              down = divide_up(result_side(sizes.height, sizes), rows);
    return {blocks, across, down, i64(sizes.images) * blocks * across * down};
  }

  Status run(const TiledConvolutionCall& call) const {
    const ConvolutionSizes& sizes = call.sizes;
    const Epilogue& epilogue = call.epilogue;
    const GpuFacts& gpu = facts_of(call.target);
    const Counts counts = tiles(sizes);
    if (!is_served(call) || counts.all > kMaxTiles / 2 || shared_bytes > gpu.most_shared_bytes ||
        (epilogue.noise && !is_aligned(sizes)))
      return kDeclined;
    const Activation<float> activation = activation_for(epilogue);
    const bool has_epilogue = epilogue.noise || epilogue.bias || activation.act != kLinear ||
                              activation.gain != 1 || activation.has_clamp;
    const TiledConvolutionParams p{call,
                                   activation,
                                   has_epilogue,
                                   make_divisor(counts.output_blocks),
                                   make_divisor(counts.columns),
                                   make_divisor(counts.rows),
                                   u32(counts.all)};
    const i64 blocks = min(counts.all, places_for_tiles(gpu, shared_bytes));
    return launch(call.target, {stem}, {blocks, threads, shared_bytes}, &p);
  }
};

template <int kBlockOutputs, bool kIsAligned>
struct Tiles {
  template <class T, bool kIsAsync>
  using Tile = ConvolutionTile<T, kBlockOutputs, kIsAligned, kIsAsync>;

  static TileKernel kernel(const Target& target, const char* stem) {
    return {stem,         kBlockOutputs,
            kTileColumns, Tile<Float16, true>::kRows,
            kTileThreads, shared_bytes<Tile>(target)};
  }
};

template <class G>
TileKernel warpgroup_kernel(const char* stem) {
  return {stem,     G::kOutputs, kWarpgroupColumns,
          G::kRows, G::kThreads, sizeof(typename G::template Shared<u64>)};
}

// Calls visit(kernel) for each of the warpgroups' kernels that takes the call's kind of image.
template <class Visit>
void for_warpgroup_kernels(const TiledConvolutionCall& call, Visit visit) {
#define SGO_VISIT(T, suffix, kind, aligned, outputs)                    \
  if (call.target.dtype == (kIsSame<T, float> ? kFloat32 : kFloat16) && \
      is_aligned(call.sizes) == aligned)                                \
    visit(warpgroup_kernel<WarpgroupTile<T, outputs>>("modulated_warpgroups_" #kind "_" #outputs));
  SGO_FOR_WARPGROUP_TILES(SGO_VISIT)
}

// Blocks that lie side by side, or differ in their outputs, walk down together and share the cache.
Status launch_upsampling(const UpsamplingConvolutionCall& call, bool skips_separable) {
  using G = UpsamplingTile<Float16, true>;
  const ConvolutionSizes& sizes = call.sizes;
  const GpuFacts& gpu = facts_of(call.target);
  const i32 bytes = shared_bytes<UpsamplingTile>(call.target);
  const i32 image_steps = divide_up(sizes.height, G::kRows) + 1;
  const i64 steps = i64(sizes.images) * image_steps;
  if (call.target.dtype == kBFloat16 || !is_aligned(sizes) || !is_served(call) ||
      call.filter.height != kBlurTaps || call.filter.width != kBlurTaps ||
      bytes > gpu.most_shared_bytes || steps > kMaxTiles / 2)
    return kDeclined;
  const i32 blocks = divide_up(sizes.outputs, G::kOutputs),
            columns = divide_up(sizes.width, G::kColumns);
  const i64 across = i64(blocks) * columns;
  const i64 block_steps = divide_up(steps, max<i64>(1, places_for_tiles(gpu, bytes) / across));
  const UpsamplingConvolutionParams p{call,
                                      activation_for(call.epilogue),
                                      make_divisor(blocks),
                                      make_divisor(columns),
                                      make_divisor(image_steps),
                                      u32(steps),
                                      u32(block_steps),
                                      skips_separable};
  return launch(call.target, {"modulated_upsampling"},
                {across * divide_up(steps, block_steps), kTileThreads, bytes}, &p);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_ENTRY(tiled_convolution, TiledConvolutionCall) {
  const Target& target = call.target;
  const bool is_wide = call.fragment_block == 64;
  if (is_aligned(call.sizes))
    return (is_wide ? Tiles<64, true>::kernel(target, "modulated_tiles_aligned_64")
                    : Tiles<32, true>::kernel(target, "modulated_tiles_aligned_32"))
        .run(call);
  return (is_wide ? Tiles<64, false>::kernel(target, "modulated_tiles_even_64")
                  : Tiles<32, false>::kernel(target, "modulated_tiles_even_32"))
      .run(call);
}

// The same call for an image of sm_90a. Its blocks are of the size that the next function gives.
SGO_ENTRY(warpgroup_convolution, TiledConvolutionCall) {
  const ConvolutionSizes& sizes = call.sizes;
  // It reads the whole vector that a row ends in, so x must end with one.
  const i64 values = i64(sizes.images) * sizes.inputs * sizes.height * sizes.width;
  if (values * size_of(call.target.dtype) % 16) return kDeclined;
  Status status = kDeclined;
  for_warpgroup_kernels(call, [&](const TileKernel& kernel) {
    if (kernel.outputs == call.fragment_block) status = kernel.run(call);
  });
  return status;
}

// The block of outputs with which the busiest multiprocessor is done first.
SGO_EXPORT i64 sgo_warpgroup_convolution_block(const TiledConvolutionCall& call) {
  constexpr i32 kReading = 16;  // a row of x takes as long as this many outputs
  i64 block = 0, least = 0;
  for_warpgroup_kernels(call, [&](const TileKernel& kernel) {
    const i64 rounds =
        divide_up<i64>(kernel.tiles(call.sizes).all, facts_of(call.target).multiprocessors);
    const i64 time = rounds * kernel.rows * (kernel.outputs + kReading);
    if (!block || time < least) block = kernel.outputs, least = time;
  });
  return block;
}

SGO_ENTRY(upsampling_convolution, UpsamplingConvolutionCall) {
  return launch_upsampling(call, false);
}

// The same call for an image of sm_90a. Only the GPU can tell whether the filter is separable, so
// both kernels start, and one of them returns at once.
SGO_ENTRY(warpgroup_upsampling, UpsamplingConvolutionCall) {
  using G = UpsamplingStrip;
  constexpr i32 kStepsOfOverhead = 6, kBytes = sizeof(G::Shared<u64>);
  const ConvolutionSizes& sizes = call.sizes;
  const GpuFacts& gpu = facts_of(call.target);
  // The kernel steps from plane to plane of the result in 32 bits.
  if (call.target.dtype != kFloat16 || sizes.inputs > G::kMostInputs ||
      kBytes > gpu.most_shared_bytes || i64(sizes.height) * sizes.width >= 1 << 27)
    return kDeclined;
  if (const Status status = launch_upsampling(call, true); status != kOk) return status;
  const i32 output_blocks = divide_up(sizes.outputs, G::kOutputs);
  const i64 blocks = i64(sizes.images) * output_blocks;
  const WarpgroupUpsamplingParams p{
      call, activation_for(call.epilogue), make_divisor(output_blocks),
      share_strips(gpu, sizes, G::kGroups * kWarpgroupColumns, blocks, kStepsOfOverhead)};
  return launch(call.target, {"modulated_warpgroups_upsampling"},
                {blocks * p.shares.count.value, G::kThreads, kBytes}, &p);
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

SGO_ENTRY(small_convolution, SmallConvolutionCall) {
  const Modulation& m = call.modulation;
  const i32 pixels = call.height * call.width;
  if (pixels > kSmallPixels || pixels % kPixelsPerThread) return kDeclined;
  const SmallConvolutionParams p{call, activation_for(call.epilogue),
                                 divide_up(m.outputs, kSmallOutputs)};
  const i64 blocks = i64(p.output_blocks) * divide_up(m.images, kSmallPixels / pixels);
  return launch(call.target, {"modulated_small"}, {blocks, kTeamThreads, sizeof(SmallShared)}, &p);
}
