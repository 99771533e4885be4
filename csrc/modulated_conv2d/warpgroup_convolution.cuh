// The convolution of tiled_convolution.cuh by sm_90a's warpgroup products, which are half as fast
// again as a warp's.
//
// Here the pixels are the left operand, because that may come from registers, where planar rows can
// be moved by a column. A warp has 16 columns of a few rows. It reads each row of x once, for up to
// nine products: three taps of three rows of the result.
//
// The warpgroups that multiply share each chunk's weights, but none waits for another. So one can
// have the tensor cores while another stores its results.
#pragma once

#include "modulated_conv2d/warpgroup_feed.cuh"
#include "modulated_conv2d/warpgroup_operands.cuh"
#include "modulated_conv2d/warpgroup_results.cuh"

namespace sgo {

template <class T, int kOutputs, bool kIsAligned>
class WarpgroupConvolution {
  using G = WarpgroupTile<T, kOutputs>;
  using Shared = typename G::template Shared<ptx::Barrier>;
  using Patch = WarpgroupPatch<T, G, kIsAligned>;
  static constexpr int kRows = G::kGroupRows, kEights = kOutputs / 8;
  static constexpr int kPerWord = 4 / sizeof(T);
  using Results = WarpgroupResults<T, G, kIsAligned>;
  using Sums = typename Results::Sums;

 public:
  SGO_INLINE explicit WarpgroupConvolution(const TiledConvolutionParams& params)
      : p(params),
        sizes(params.call.sizes),
        shared(ptx::shared_memory<Shared>()),
        group(warp_index() / kGroupWarps),
        warp(warp_index() % kGroupWarps) {}

  SGO_INLINE void run() {
    constexpr int kBulkCopies = 1;  // of the weights
    run_ring<G, kBulkCopies>(
        shared, group, [&] { feed_warpgroups<T, G, kIsAligned>(p, shared, warp); },
        [&] { make_tiles(); });
  }

 private:
  SGO_INLINE void make_tiles() {
    RingPlace<G::kStages> place;
    SGO_NO_UNROLL
    for (u32 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
      const Patch patch(p, index);
      const bool is_before_row = !kIsAligned && patch.first_column() + 16 * warp + 2 * lane_g() < 0;
      u32 start = patch.start(lane_t(), group * kRows);
      typename Results::Noise noise;
      if constexpr (kIsAligned) {
        const Results coming{p, patch, group, warp};
        coming.load_noise(noise);
      }
      Sums sums = {};
      i32 channel = 0;
      SGO_NO_UNROLL
      do {
        shared.filled[place.stage].wait(place.parity);
        multiply(sums, shared.stages[place.stage], start, is_before_row);
        shared.emptied[place.stage].arrive();  // Each lane does, or racecheck sees hazards.
        place.advance();
      } while ((channel += kChunk<T>) < sizes.inputs);
      SGO_UNROLL
      for (int i = 0; i < kRows * kEights * 4; i++)
        ptx::pin(sums[i / 4 / kEights][i / 4 % kEights][i % 4]);
      // It is worked out again, which keeps it out of the registers meanwhile.
      const Patch tile(p, __shfl_sync(kAllLanes, index, 0));
      const Results results{p, tile, group, warp};
      if (p.has_epilogue) results.activate(sums, noise);
      results.store(sums, shared.results[group]);
    }
  }

  // `start` is that of the group's first row in the lane's first channel.
  SGO_INLINE void multiply(Sums& sums, const typename G::Stage& stage, u32 start,
                           bool is_before_row) const {
    const u32* const first =
        stage.x[lane_t()] + group * kRows * G::kRowWords + (16 * warp + 2 * lane_g()) / kPerWord;
    const ptx::SharedMatrix weights(stage.weights);
    if constexpr (!kIsAligned) start = hidden(start);
    repeat_while<kRows + 2>([&](auto turn) {
      constexpr int row = decltype(turn)::kIs;
      const u32* const at = first + row * G::kRowWords + start % G::kCopyColumns / kPerWord;
      if constexpr (!kIsAligned) start += sizes.width;
      u32 pixels[3][4];
      PixelOperands<T, kIsAligned, G::kChannelWords>::make(pixels, at, is_before_row);
      ptx::begin_products();
      SGO_UNROLL
      for (int i = 0; i < kTaps; i++) {
        const int across = i / 3, down = i % 3;
        if (is_inside(row - down, kRows))
          ptx::start_product<T>(sums[row - down], pixels[across],
                                weights.after((3 * down + across) * sizeof(stage.weights[0])));
      }
      ptx::end_products();
      ptx::wait_for_products_but<1>();  // The next row's operands take the last one's place.
      return true;
    });
    ptx::wait_for_products_but<0>();
  }

  const TiledConvolutionParams& p;
  const ConvolutionSizes& sizes;
  Shared& shared;
  const i32 group, warp;
};

}  // namespace sgo
