// Brings the operands of warpgroup_convolution.cuh into a ring of stages, a chunk at a time.
#pragma once

#include "modulated_conv2d/warpgroup_ring.cuh"

namespace sgo {

// A tile of the result, and the patch of x that it depends on.
template <class T, class G, bool kIsAligned>
struct WarpgroupPatch {
  const ConvolutionSizes& sizes;
  i32 block, left, top, image;

  SGO_INLINE WarpgroupPatch(const TiledConvolutionParams& p, u32 index) : sizes(p.call.sizes) {
    block = peel(index, p.output_blocks);
    left = peel(index, p.columns) * kWarpgroupColumns;
    top = peel(index, p.rows) * G::kRows;
    image = index;
  }

  SGO_INLINE i32 first_row() const { return top - sizes.padding; }
  SGO_INLINE i32 first_column() const { return left - sizes.padding; }

  // Where a row of the patch starts in x, modulo the columns of a vector. Planes are of even size,
  // so that is the same for channels that are four apart.
  SGO_INLINE u32 start(u32 channel, u32 row) const {
    if constexpr (kIsAligned) return G::kCopyColumns - 1;
    return ((image * sizes.inputs + channel) * sizes.height + first_row() + row) * sizes.width +
           first_column();
  }

  // Warp w copies channels w, w + 4 and so on. All that lies outside x becomes zero, but for the
  // columns before a row that share its first vector.
  SGO_INLINE void copy(typename G::Stage& stage, const T* x, i32 first_channel, i32 warp) const {
    const i32 channel = first_channel + warp, plane_bytes = sizes.height * sizes.width * sizeof(T);
    const T* const plane = ptx::advance(x, image * sizes.inputs + channel, plane_bytes);
    SGO_UNROLL_BY(2)
    for (int round = 0; round < divide_up(G::kInputRows * G::kCopies, kWarpSize); round++) {
      const u32 place = lane() + round * kWarpSize;
      const i32 row = first_row() + place / G::kCopies;
      const i32 column = first_column() + place % G::kCopies * G::kCopyColumns -
                         start(warp, place / G::kCopies) % G::kCopyColumns;
      const i32 count = !is_inside(row, sizes.height) || column <= -G::kCopyColumns
                            ? 0
                            : min(max(sizes.width - column, 0), +G::kCopyColumns);
      const T* const from = ptx::advance(plane, row * sizes.width + column, sizeof(T));
      SGO_UNROLL
      for (int k = 0; k < kChunk<T>; k += 4)
        ptx::copy_part(
            stage.x[warp] + 4 * place, k * G::kChannelWords, ptx::advance(from, k, plane_bytes),
            channel + k < sizes.inputs ? count * sizeof(T) : 0, place < G::kInputRows * G::kCopies);
    }
  }
};

// The work of the warpgroup that copies.
template <class T, class G, bool kIsAligned, class Shared>
SGO_INLINE void feed_warpgroups(const TiledConvolutionParams& p, Shared& shared, i32 warp) {
  constexpr i32 kWeightBytes = sizeof(G::Stage::weights);
  const TiledConvolutionCall& call = p.call;
  const i32 chunks = divide_up(call.sizes.inputs, kChunk<T>);
  RingPlace<G::kStages> place;
  SGO_NO_UNROLL
  for (u32 index = blockIdx.x; index < p.tiles; index += gridDim.x) {
    const WarpgroupPatch<T, G, kIsAligned> patch(p, index);
    SGO_NO_UNROLL
    for (i32 chunk = 0; chunk < chunks; chunk++, place.advance()) {
      auto& stage = shared.stages[place.stage];
      shared.emptied[place.stage].wait(place.parity ^ 1);
      if (threadIdx.x % kGroupThreads == 0) {
        const T* const weights =
            reinterpret_cast<const T*>(call.fragments) + patch.image * call.fragments_image_stride;
        shared.filled[place.stage].arrive_with_copy(
            stage.weights, ptx::advance(weights, patch.block * chunks + chunk, kWeightBytes),
            kWeightBytes);
      }
      patch.copy(stage, reinterpret_cast<const T*>(call.x), chunk * kChunk<T>, warp);
      shared.filled[place.stage].arrive_after_copies();
    }
  }
  ptx::wait_for_copies();
}

}  // namespace sgo
