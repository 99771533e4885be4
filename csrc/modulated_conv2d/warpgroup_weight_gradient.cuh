// The gradient of tiled_weight_gradient.cuh by sm_90a's warpgroup products, for float16 with
// padding 1.
//
// A block has 64 x 64 channels, and walks down strips of the image, a row at each step. x is the
// left operand, in registers, and each of three warpgroups reads it for one horizontal tap. A row
// of x meets the rows of dy below, beside and above it. They are those of this step and of the two
// before, so each is copied once.
#pragma once

#include "modulated_conv2d/gradient_tiles.h"
#include "modulated_conv2d/strips.cuh"
#include "modulated_conv2d/warpgroup_ring.cuh"

namespace sgo {

class WarpgroupWeightGradient {
  using T = Float16;
  using G = GradientStrip;
  using Shared = G::Shared<ptx::Barrier>;
  using Sums = float[3][G::kChannels / 8][4];  // by vertical tap
  static constexpr int kProducts = G::kColumns / kChunk<T>;

 public:
  SGO_INLINE explicit WarpgroupWeightGradient(const WarpgroupGradientParams& params)
      : p(params),
        sizes(params.call.sizes),
        shared(ptx::shared_memory<Shared>()),
        group(warp_index() / kGroupWarps),
        warp(warp_index() % kGroupWarps) {
    u32 place = blockIdx.x;
    input = peel(place, p.input_blocks) * G::kChannels;
    output = peel(place, p.output_blocks) * G::kChannels;
    part = place;
    walk = StripWalk::of(part, p.shares, sizes.height);
  }

  SGO_INLINE void run() {
    const auto multiply_and_store = [&] {
      Sums sums = {};
      add_steps(sums);
      store(sums);
    };
    run_ring<G, 0>(shared, group, [&] { feed(); }, multiply_and_store);
  }

 private:
  // Each row of dy comes with the row of x above it.
  SGO_INLINE void feed() const {
    StripPlace at = walk.start;
    RingPlace<G::kStages> place;
    SGO_NO_UNROLL
    for (i32 step = 0; step < walk.steps; step++, place.advance(), at.advance(sizes.height)) {
      const i32 left = at.strip * G::kColumns;
      G::Stage& stage = shared.stages[place.stage];
      shared.emptied[place.stage].wait(place.parity ^ 1);
      const StripRow dy(p.call.dy, sizes, sizes.outputs, walk.image, output, at.row, left);
      for_vectors<G::kColumns / G::kCopyColumns>([&](u32 channel, u32 vector) {
        dy.copy(channel, vector * G::kCopyColumns,
                stage.dy[channel] + 4 * ptx::swizzled(channel, vector));
      });
      const StripRow x(p.call.x, sizes, sizes.inputs, walk.image, input, at.row - 1,
                       left - G::kCopyColumns);
      for_vectors<G::kCopies>([&](u32 channel, u32 vector) {
        x.copy(channel, vector * G::kCopyColumns, stage.x[channel] + 4 * vector);
      });
      shared.filled[place.stage].arrive_after_copies();
    }
    ptx::wait_for_copies();
  }

  // Shares out kVectors of each of the block's channels among the threads of a warpgroup.
  template <int kVectors, class Visit>
  static SGO_INLINE void for_vectors(Visit visit) {
    SGO_UNROLL
    for (int round = 0; round < G::kChannels * kVectors / kGroupThreads; round++) {
      const u32 index = threadIdx.x % kGroupThreads + round * kGroupThreads;
      visit(index / kVectors, index % kVectors);
    }
  }

  SGO_INLINE void add_steps(Sums& sums) const {
    u32 stages[3] = {};  // of this step and of the two before
    RingPlace<G::kStages> place;
    SGO_NO_UNROLL
    for (i32 step = 0; step < walk.steps; step++, place.advance()) {
      stages[2] = stages[1], stages[1] = stages[0], stages[0] = place.stage;
      shared.filled[place.stage].wait(place.parity);
      if (step < kEarlierSteps) continue;
      ptx::show_to_products();
      multiply(sums, stages);
      shared.emptied[stages[2]].arrive();
    }
  }

  SGO_INLINE void multiply(Sums& sums, const u32 (&stages)[3]) const {
    // The middle tap has whole words. The others have the two halves that meet.
    const u32* const first = shared.stages[stages[0]].x[16 * warp + lane_g()] +
                             G::kCopyColumns / 2 + lane_t() - (group == 0);
    u32 pixels[kProducts][4];
    SGO_UNROLL
    for (int i = 0; i < kProducts * 4; i++) {
      const u32* const at = first + i % 2 * 8 * G::kRowWords + i / 2 * 4;
      ptx::pin(pixels[i / 4][i % 4] = group == 1 ? at[0] : middle_halves(at[0], at[1]));
    }
    ptx::begin_products();
    SGO_UNROLL
    for (int i = 0; i < kProducts * 3; i++) {
      const ptx::SwizzledMatrix dy(shared.stages[stages[i % 3]].dy);
      ptx::start_product<T>(sums[i % 3], pixels[i / 3], dy.after(i / 3 * kChunk<T> * sizeof(T)));
    }
    ptx::end_products();
    ptx::wait_for_products_but<0>();
    SGO_UNROLL
    for (int i = 0; i < 3 * G::kChannels / 2; i++) ptx::pin(sums[i % 3][i / 3 / 4][i / 3 % 4]);
  }

  SGO_INLINE void store(const Sums& sums) const {
    const i64 tap_stride = sizes.outputs * sizes.inputs;
    float* const first =
        reinterpret_cast<float*>(p.call.parts) + (i64(part) * kTaps + group) * tap_stride;
    SGO_UNROLL
    for (int i = 0; i < G::kChannels / 2; i++) {
      const int eight = i / 4, r = i % 4;
      const i32 o = output + 8 * eight + 2 * lane_t() + r % 2,
                c = input + 16 * warp + r / 2 * 8 + lane_g();
      SGO_UNROLL
      for (int down = 0; down < 3; down++)
        ptx::store_if(o < sizes.outputs && c < sizes.inputs,
                      first + 3 * down * tap_stride + (o * sizes.inputs + c),
                      bit_cast<u32>(sums[down][eight][r]));
    }
  }

  const WarpgroupGradientParams& p;
  const ConvolutionSizes& sizes;
  Shared& shared;
  const i32 group, warp;
  i32 input, output, part;  // `part` counts those of all images
  StripWalk walk;
};

}  // namespace sgo
