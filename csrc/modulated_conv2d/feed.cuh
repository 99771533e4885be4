// Brings a convolution's operands into shared memory, a chunk of input channels at a time.
//
// A warp that multiplies has most of its turns to issue left over, and one that copies has little
// else to do than wait for its addresses. So a chunk's copies have no branch, and come in parts
// that the kernel puts between its products.
#pragma once

#include "modulated_conv2d/pass.h"
#include "modulated_conv2d/tile_copies.cuh"

namespace sgo {

// What a block makes next.
struct Patch {
  bool exists;
  i32 image, block;  // of outputs
  i32 top, left;     // of the copy from x
  i32 noise_top, noise_left;
};

// G is a tile of tiles.h. `next_patch()` gives the block's patches in turn.
template <class T, class G, class Call, class NextPatch>
class Feed {
  using Stage = typename G::Stage;
  static constexpr int kStages = sizeof(G::Shared::stages) / sizeof(Stage);
  static_assert(kStages <= 3, "each chunk ends two groups of copies");

  // The threads share out the channels in some ways, and then take whole rows in each round.
  static constexpr int copies_with(int ways) {
    return divide_up(G::kInputRows, kTileThreads / ways / G::kCopies) * kChunk<T> / ways;
  }
  static constexpr int kWays = copies_with(4) < copies_with(2)   ? 4
                               : copies_with(2) < copies_with(1) ? 2
                                                                 : 1;
  static constexpr int kThreads = kTileThreads / kWays, kEach = kChunk<T> / kWays;
  static constexpr int kRoundRows = kThreads / G::kCopies,
                       kRounds = divide_up(G::kInputRows, kRoundRows);
  static constexpr int kWeightVectors = sizeof(Stage::fragments) / 16;
  static constexpr int kNoiseCopies = G::kNoiseColumns / 4;
  static_assert(G::kNoiseRows * kNoiseCopies <= kTileThreads, "a thread has one copy of the noise");

 public:
  SGO_INLINE Feed(const Call& call, typename G::Shared& shared, NextPatch next_patch)
      : call(call),
        next_patch(next_patch),
        pipeline(shared.stages, [&](Stage& stage) { copy_next(stage); }) {}

  // Calls use(stage, copy_part) on the next chunk, which must call copy_part(Constant<i>()) for
  // each part. Returns the stage. That of a patch's last chunk has the noise.
  template <class Use>
  SGO_INLINE const Stage& use_next(Use use) {
    Stage* spare;
    const Stage& stage = pipeline.next([&](Stage& free) {
      spare = &free;
      if constexpr (kStages == 1)
        copy_next(free);
      else
        advance();
    });
    use(stage, [&](auto part) {
      if constexpr (kStages > 1) copy<decltype(part)::kIs>(*spare);
    });
    ptx::end_copy_group();
    return stage;
  }

 private:
  static SGO_INLINE i32 own_channel(u32 thread) { return thread / kThreads * kEach; }
  static SGO_INLINE i32 own_row(u32 thread) { return thread % kThreads / G::kCopies; }
  static SGO_INLINE i32 own_copy(u32 thread) { return thread % kThreads % G::kCopies; }
  SGO_INLINE i32 plane_bytes() const { return call.sizes.height * call.sizes.width * sizeof(T); }

  SGO_INLINE void advance() {
    x = ptx::advance(x, kChunk<T>, plane_bytes()), weights += kWeightVectors, channels -= kChunk<T>;
    if (channels <= 0) aim(next_patch());
  }

  SGO_INLINE void aim(const Patch& patch) {
    const ConvolutionSizes& sizes = call.sizes;
    const u32 thread = hidden_thread();
    const i32 row = patch.top + own_row(thread),
              column = patch.left + own_copy(thread) * G::kCopyColumns;
    channels = sizes.inputs;
    x = ptx::advance(reinterpret_cast<const T*>(call.x) + (row * sizes.width + column),
                     patch.image * sizes.inputs + own_channel(thread), plane_bytes());
    weights = patch.image * u32(call.fragments_image_stride * sizeof(T) / 16) +
              patch.block * divide_up(sizes.inputs, kChunk<T>) * kWeightVectors + thread;
    flags = u32(patch.exists) << kExists;
    SGO_UNROLL
    for (int round = 0; round < kRounds; round++)
      flags |=
          u32(is_inside(row + round * kRoundRows, sizes.height) && is_inside(column, sizes.width))
          << round;
    if constexpr (G::kHasNoise) {
      const i32 height = G::kUp * sizes.height, width = G::kUp * sizes.width;
      const i32 noise_row = patch.noise_top + thread / kNoiseCopies,
                noise_column = patch.noise_left + thread % kNoiseCopies * 4;
      noise = patch.image * u32(call.epilogue.noise_image_stride / 4) +
              u32(noise_row * width + noise_column) / 4;
      flags |= u32(call.epilogue.noise && is_inside(noise_row, height) && noise_column < width)
               << kNoiseIsInside;
    }
  }

  SGO_INLINE void copy_next(Stage& stage) {
    advance();
    repeat_while<G::kParts>([&](auto part) { return copy<decltype(part)::kIs>(stage), true; });
  }

  // x comes first, as it comes from furthest away.
  template <int kPart>
  SGO_INLINE void copy(Stage& stage) const {
    const u32 thread = kIsShortOfRegisters ? hidden_thread() : threadIdx.x;
    constexpr int kOfX = kRounds * kEach, kAll = kOfX + divide_up(kWeightVectors, kTileThreads);
    constexpr int kBegin = kAll * kPart / G::kParts, kEnd = kAll * (kPart + 1) / G::kParts;
    u32* const target = stage.x[own_channel(thread)] + own_row(thread) * G::kRowWords +
                        own_copy(thread) * G::kCopyBytes / 4;
    const bool exists = flags >> kExists;
    const T* from = x;
    SGO_UNROLL
    for (int i = kBegin; i < min(kEnd, kOfX); i++) {
      const int round = i / kEach, k = i % kEach, row = round * kRoundRows;
      // Each address follows from the one before, or all their offsets would be kept in registers.
      from = k > 0 && i > kBegin ? ptx::advance(from, 1, plane_bytes())
                                 : ptx::advance(ptx::advance(x, row, call.sizes.width * sizeof(T)),
                                                k, plane_bytes());
      ptx::copy_or_clear<G::kCopyBytes>(
          target, k * G::kChannelWords + k / 2 % 2 * G::kSkewWords + row * G::kRowWords, from,
          k < (flags >> round & 1 ? channels - own_channel(thread) : 0),
          exists && own_row(thread) < min(kRoundRows, G::kInputRows - row));
    }
    SGO_UNROLL
    for (int i = max(kBegin, kOfX); i < kEnd; i++) {
      const int vector = (i - kOfX) * kTileThreads;
      ptx::copy_or_clear<16>(
          stage.fragments[0][0] + 4 * thread, 4 * vector,
          reinterpret_cast<const uint4*>(call.fragments) + weights + vector, true,
          exists && (vector + kTileThreads <= kWeightVectors || vector + thread < kWeightVectors));
    }
    if constexpr (G::kHasNoise && kPart == 0)
      ptx::copy_or_clear<16>(
          reinterpret_cast<u32*>(stage.noise), 4 * thread,
          reinterpret_cast<const uint4*>(call.epilogue.noise) + noise, flags >> kNoiseIsInside & 1,
          exists && channels <= kChunk<T> && thread < G::kNoiseRows * kNoiseCopies);
  }

  const Call& call;
  NextPatch next_patch;
  // This thread's first copies of the coming chunk. The kernels have few registers to spare, so two
  // are indices of vectors.
  const T* x = nullptr;
  u32 weights = 0, noise = 0;
  i32 channels = 0;  // from that chunk on
  static constexpr int kNoiseIsInside = kRounds, kExists = kRounds + 1;
  u32 flags = 0;  // below those two bits, whether each round's place is inside x
  Pipeline<Stage, kStages> pipeline;
};

template <class T, class G, class Call, class NextPatch>
SGO_INLINE auto make_feed(const Call& call, typename G::Shared& shared, NextPatch next_patch) {
  return Feed<T, G, Call, NextPatch>(call, shared, next_patch);
}

}  // namespace sgo
