// The layer of upsampling_convolution.cuh by sm_90a's warpgroup products, for float16 and a
// separable filter. With any other it does nothing.
//
// Across, the filter is folded into the weights: each column of x then makes two of the result,
// with three taps each. That doubles the products, and leaves nothing to pass between lanes. A
// block folds its weights once, and keeps them in shared memory.
//
// Down, it walks strips of x. Row r gives sample row 2r + 1, completes 2r, and starts 2r + 2. The
// filter runs on those in registers, and finishes rows 2r - 2 and 2r - 1 of the result.
//
// Two warpgroups lie side by side, and take turns: one multiplies while the other filters.
#pragma once

#include "common/fir.cuh"
#include "modulated_conv2d/strips.cuh"
#include "modulated_conv2d/upsampling_filter.cuh"
#include "modulated_conv2d/warpgroup_operands.cuh"
#include "modulated_conv2d/warpgroup_ring.cuh"

namespace sgo {

class WarpgroupUpsampling {
  using T = Float16;
  using G = UpsamplingStrip;
  using Shared = G::Shared<ptx::Barrier>;
  static constexpr int kFours = G::kOutputs / 4;
  // The lane's channel of each four, and its four columns of the result.
  using Row = float[kFours][4];

  // What one step leaves for the next.
  struct Rows {
    Row samples[3];           // by vertical tap, which is 2r, 2r + 1 and 2r + 2
    Row open[2];              // the sums so far of the next two rows of the result
    u32 last_odd[kFours][2];  // The third needs only these samples, by the smallest tap.
  };

 public:
  SGO_INLINE explicit WarpgroupUpsampling(const WarpgroupUpsamplingParams& params)
      : p(params),
        sizes(params.call.sizes),
        shared(ptx::shared_memory<Shared>()),
        group(warp_index() / kGroupWarps),
        warp(warp_index() % kGroupWarps),
        parts(divide_up(sizes.inputs, G::kChannels)) {
    u32 place = blockIdx.x;
    block = peel(place, p.output_blocks);
    walk = StripWalk::of(place, p.shares, sizes.height);
    coming = at = walk.start;
  }

  SGO_INLINE void run() {
    const UpsamplingFilter filter(p.call.filter, p.activation.gain);
    if (!filter.is_separable()) return;
    for (i32 i = 0; i + 1 < G::kStages; i++) fetch_next();
    set_up(filter);

    Rows rows = {};
    RingPlace<G::kStages> place;
    SGO_NO_UNROLL
    for (i32 step = 0; step < walk.steps; step++, at.advance(sizes.height)) {
      const G::Stage* stage;
      i32 part = 0;
      SGO_NO_UNROLL
      do {
        ptx::wait_for_groups_but<G::kStages - 2>();
        ptx::wait_for_warpgroup(group);
        fetch_next();
        if (part == 0) shared.turns[group].wait((step + group + 1) % 2);
        stage = &shared.stages[group][place.stage];
        multiply(rows.samples, *stage, part);
        place.advance();
      } while (++part < parts);
      finish(rows, *stage, step >= kEarlierSteps && at.row > 0);
    }
    ptx::wait_for_copies();
  }

 private:
  SGO_INLINE i32 left_of(const StripPlace& place) const {
    return (place.strip * G::kGroups + group) * kWarpgroupColumns;
  }

  // The filter's size goes with its vertical taps, so that no weight grows.
  SGO_INLINE void set_up(const UpsamplingFilter& filter) {
    float across[kBlurTaps], size = 0;
    SGO_UNROLL
    for (int k = 0; k < kBlurTaps; k++) size += magnitude(across[k] = filter.at(1, k));
    SGO_UNROLL
    for (int k = 0; k < kBlurTaps; k++) across[k] = __fdividef(across[k], size);
    fold_weights(across);
    if (threadIdx.x < kBlurTaps * kBlurTaps && filter.column == 0)
      shared.down[filter.row] = filter.factor * size;
    const Epilogue& epilogue = p.call.epilogue;
    const i32 channel = block * G::kOutputs + threadIdx.x;
    if (threadIdx.x < G::kOutputs)
      shared.biases[threadIdx.x] =
          p.activation.gain * load_if(epilogue.bias && channel < sizes.outputs,
                                      reinterpret_cast<const float*>(epilogue.bias) + channel);
    if (threadIdx.x < G::kGroups) shared.turns[threadIdx.x].set_up(kGroupThreads);
    if (threadIdx.x == 0)
      shared.noise_gain = p.activation.gain * value_or<float>(epilogue.noise_gain, 0, 1);
    ptx::show_to_products();
    __syncthreads();
  }

  // From the fragments of tiles.h, of which each thread has a word of every tap. Column 2o + j of a
  // matrix is for output o, in the even or the odd columns of the result.
  SGO_INLINE void fold_weights(const float (&filter)[kBlurTaps]) const {
    static_assert(sizeof(Fragments<G::kOutputs>) == kTaps * G::kThreads * sizeof(u32));
    const i32 chunks = divide_up(sizes.inputs, kChunk<T>), word = threadIdx.x;
    const u32* const fragments =
        reinterpret_cast<const u32*>(reinterpret_cast<const T*>(p.call.fragments) +
                                     walk.image * p.call.fragments_image_stride) +
        block * chunks * kTaps * G::kThreads + word;
    const i32 output = word / 128 * 16 + word % 2 * 8 + word / 16 % 8,
              input = word / 2 % 2 * 8 + word / 4 % 4;
    SGO_UNROLL_BY(2)
    for (i32 chunk = 0; chunk < parts * G::kChunks; chunk++) {
      u32 pairs[kTaps];
      SGO_UNROLL
      for (int tap = 0; tap < kTaps; tap++)
        pairs[tap] = load_if(chunk < chunks, fragments + (chunk * kTaps + tap) * G::kThreads);
      SGO_UNROLL
      for (int i = 0; i < 2 * kTaps; i++) {
        const int j = i % 2, across = i / 2 % 3, down = i / 6;
        float sums[2] = {};
        SGO_UNROLL
        for (int k = 0; k < 2 * kBlurTaps; k++) {
          const int tap = j + 1 + k / 2 - 2 * across;
          if (is_inside(tap, 3))
            sums[k % 2] += filter[k / 2] * widen_half_of<T>(pairs[3 * down + tap], k % 2);
        }
        shared.weights[chunk][i / 2][place_in_matrix<T>(2 * output + j, input) / 2] =
            narrow_pair<T>(sums[0], sums[1]);
      }
    }
  }

  // Starts the copies of the group's next stage. What lies outside x or the noise becomes zero.
  SGO_INLINE void fetch_next() {
    constexpr int kVectors = kWarpgroupColumns / G::kCopyColumns, kRound = kGroupThreads / kVectors;
    G::Stage& stage = shared.stages[group][coming_place.stage];
    const i32 thread = hidden_thread() % kGroupThreads, left = left_of(coming);
    const StripRow x(p.call.x, sizes, sizes.inputs, walk.image, coming_part * G::kChannels,
                     coming.row, left);
    const auto copy = [&](i32 channel, i32 vector) {
      x.copy(channel, vector * G::kCopyColumns, stage.x[channel] + 4 * (vector + 1));
    };
    SGO_UNROLL
    for (int round = 0; round < G::kChannels / kRound; round++)
      copy(thread / kVectors + round * kRound, thread % kVectors);
    copy(thread / 2, thread % 2 ? kVectors : -1);

    const Epilogue& epilogue = p.call.epilogue;
    const i32 row = 2 * coming.row - 2 + thread / kWarpSize,
              column = 2 * left + 4 * (thread % kWarpSize);
    const bool has_noise =
        epilogue.noise && is_inside(row, 2 * sizes.height) && column < 2 * sizes.width;
    const bool is_last = ++coming_part == parts;
    ptx::copy_part(reinterpret_cast<u32*>(stage.noise), 4 * thread,
                   noise_of<float>(epilogue, walk.image) + (row * 2 * sizes.width + column),
                   has_noise ? 16 : 0, is_last && thread < 2 * kWarpSize);
    ptx::end_copy_group();
    coming_place.advance();
    if (is_last) coming_part = 0, coming.advance(sizes.height);
  }

  SGO_INLINE void multiply(Row (&samples)[3], const G::Stage& stage, i32 part) const {
    const u32* const first = stage.x[lane_t()] + G::kCopyColumns / 2 - 1 + 8 * warp + lane_g();
    const ptx::SharedMatrix weights(shared.weights[part * G::kChunks]);
    SGO_UNROLL
    for (int chunk = 0; chunk < G::kChunks; chunk++) {
      u32 pixels[3][4];
      PixelOperands<T, true, G::kRowWords>::make(pixels, first + chunk * kChunk<T> * G::kRowWords,
                                                 false);
      ptx::begin_products();
      SGO_UNROLL
      for (int tap = 0; tap < kTaps; tap++)
        ptx::start_product<T>(samples[tap / 3], pixels[tap % 3],
                              weights.after((chunk * kTaps + tap) * sizeof(shared.weights[0][0])));
      ptx::end_products();
      ptx::wait_for_products_but<1>();  // The next chunk's operands take the last one's place.
    }
    if (part + 1 == parts) shared.turns[1 - group].arrive();
    ptx::wait_for_products_but<0>();
    SGO_UNROLL
    for (int i = 0; i < 3 * kFours * 4; i++)
      ptx::pin(samples[i / 4 / kFours][i / 4 % kFours][i % 4]);
  }

  SGO_INLINE void finish(Rows& rows, const G::Stage& stage, bool is_stored) const {
    const i32 own = hidden_thread() % kWarpSize, t = own % 4, column = 32 * warp + own / 4 * 4;
    float down[kBlurTaps], noise[2][4];
    read_shared<kBlurTaps>(down, shared.down);
    SGO_UNROLL
    for (int row = 0; row < 2; row++) read_shared<4>(noise[row], stage.noise[row] + column);
    const float noise_gain = shared.noise_gain;

    const i32 width = 2 * sizes.width, plane_bytes = 2 * sizes.height * width * sizeof(T);
    const i32 left = 2 * left_of(at) + column, channel = block * G::kOutputs + t;
    const i32 real = is_stored && left < width ? sizes.outputs - channel : 0;
    T* y = ptx::advance(reinterpret_cast<T*>(p.call.y) + ((2 * at.row - 2) * width + left),
                        walk.image * sizes.outputs + channel, plane_bytes);
    SGO_UNROLL
    for (int four = 0; four < kFours; four++, y = ptx::advance(y, 4, plane_bytes)) {
      const float bias = shared.biases[4 * four + t];
      float results[2][4];
      SGO_UNROLL
      for (int j = 0; j < 4; j++) {
        const float even = rows.samples[0][four][j], odd = rows.samples[1][four][j];
        float &upper = rows.open[0][four][j], &lower = rows.open[1][four][j];
        results[0][j] = down[3] * even + (noise[0][j] * noise_gain + upper);
        results[1][j] = down[3] * odd + (down[2] * even + (noise[1][j] * noise_gain + lower));
        const float earlier = widen_half_of<T>(rows.last_odd[four][j / 2], j % 2);
        upper = down[2] * odd + (down[1] * even + (down[0] * earlier + bias));
        lower = down[1] * odd + (down[0] * even + bias);
      }
      SGO_UNROLL
      for (int row = 0; row < 2; row++) {
        SGO_UNROLL
        for (float& value : results[row]) value = rectify(p.activation, value);
        store_if(4 * four < real,
                 reinterpret_cast<Vector<T, 4>*>(ptx::advance(y, row, width * sizeof(T))),
                 narrow_all<T>(results[row]));
      }
      const float (&odd)[4] = rows.samples[1][four];
      rows.last_odd[four][0] = narrow_pair<T>(odd[0], odd[1]);
      rows.last_odd[four][1] = narrow_pair<T>(odd[2], odd[3]);
      SGO_UNROLL
      for (int j = 0; j < 4; j++) {
        rows.samples[0][four][j] = rows.samples[2][four][j];
        rows.samples[1][four][j] = rows.samples[2][four][j] = 0;
      }
    }
  }

  const WarpgroupUpsamplingParams& p;
  const ConvolutionSizes& sizes;
  Shared& shared;
  const i32 group, warp;
  const i32 parts;  // of the inputs, each of which fills a stage
  i32 block;
  StripWalk walk;
  StripPlace at, coming;
  i32 coming_part = 0;
  RingPlace<G::kStages> coming_place;
};

}  // namespace sgo
