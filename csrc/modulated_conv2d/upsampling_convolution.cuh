// StyleGAN2's upsampling layer in one kernel (sm_75 and up): a 3x3 transposed convolution with
// stride 2 on tensor cores, the 4x4 filter on its sums, and the epilogue. The samples between the
// two, which are four for each pixel of x, never leave the registers.
//
// Along an axis, slot i holds samples 2i - 1 and 2i, which are w[1] x[i - 1] and w[0] x[i] + w[2]
// x[i - 1]. Result o filters samples o - 1 to o + 2.
// - Across, a warp makes 32 slots, and keeps the results of 28. They are eight runs of eight
//   samples. Lane t has runs t and t + 4, and gets three more samples for each from its neighbour.
// - Down, a block walks two slots at a step. That finishes four rows of results, and leaves three
//   open for the next step. So a block starts a step early, and stores nothing then.
#pragma once

#include "common/fir.cuh"
#include "modulated_conv2d/upsampling_filter.cuh"

namespace sgo {

template <class T>
class UpsamplingConvolution {
  using G = UpsamplingTile<T, kHasAsyncCopies>;
  using Stage = typename G::Stage;
  static constexpr int kRun = G::kRun, kSampleRows = 2 * G::kRows, kSize = kBlurTaps,
                       kReach = kSize - 1;
  // By row and column of a run; then the lane's two runs of channel g, and of g + 8.
  using Samples = float[kSampleRows][kRun][4];

 public:
  SGO_INLINE explicit UpsamplingConvolution(const UpsamplingConvolutionParams& params)
      : p(params),
        sizes(params.call.sizes),
        shared(ptx::shared_memory<typename G::Shared>()),
        warp(warp_index()),
        chunks(divide_up(sizes.inputs, kChunk<T>)) {
    u32 index = blockIdx.x;
    block = peel(index, p.output_blocks);
    left = peel(index, p.columns) * G::kColumns;
    begin = index * p.block_steps, end = min(begin + p.block_steps, p.steps);
  }

  SGO_INLINE void run() {
    const u32 first = max(begin, 1u) - 1;
    u32 coming = first;
    auto feed = make_feed<T, G>(p.call, shared, [&] {
      u32 image = coming++;
      const i32 top = peel(image, p.image_steps) * G::kRows;
      return Patch{coming <= end,          i32(image),       hidden(block), top - 1,
                   left - G::kCopyColumns, 2 * top - kReach, 2 * left};
    });
    const bool is_separable = share_taps();

    SGO_NO_UNROLL
    for (u32 step = first; step < end; step++) {
      Samples samples = {};
      const Stage* last;
      i32 chunk = 0;
      SGO_NO_UNROLL
      do
        last = &feed.use_next(
            [&](const Stage& stage, auto copy_part) { multiply(samples, stage, copy_part); });
      while (++chunk < chunks);
      if (left + warp / 2 * G::kWarpColumns >= sizes.width) continue;
      SGO_NO_UNROLL
      for (i32 half = 0; half < 2; half++) {
        if (is_separable)
          finish<true>(samples, *last, step, half);
        else
          finish<false>(samples, *last, step, half);
        SGO_UNROLL
        for (int i = 0; i < kSampleRows * kRun; i++) {
          float (&four)[4] = samples[i / kRun][i % kRun];
          four[0] = four[2], four[1] = four[3];
        }
      }
    }
  }

 private:
  // Returns whether the filter is separable, which halves the arithmetic.
  SGO_INLINE bool share_taps() const {
    const UpsamplingFilter filter(p.call.filter, p.activation.gain);
    if (threadIdx.x < kSize * kSize) {
      shared.taps[filter.row][filter.column] = filter.tap;
      if (filter.column == 0) shared.column_taps[filter.row] = filter.factor;
    }
    return filter.is_separable();
  }

  template <class CopyPart>
  SGO_INLINE void multiply(Samples& samples, const Stage& stage, CopyPart copy_part) const {
    const i32 slot = warp / 2 * G::kWarpColumns + 4 * (lane_g() / 2 + lane_g() % 2 * 4);
    const u32* const first =
        stage.x[lane_t()] + lane_t() / 2 * G::kSkewWords + 4 + slot * i32(sizeof(T)) / 4;
    u32 weights[kTaps][4];
    SGO_UNROLL
    for (int tap = 0; tap < kTaps; tap++)
      read_fragment(weights[tap], stage.fragments[2 * tap + warp % 2]);
    repeat_while<G::kInputRows>([&](auto turn) {
      constexpr int row = decltype(turn)::kIs;
      u32 columns[kRun / 2 + 1][2];
      read_columns<T, G::kChannelWords, -1>(columns, first + row * G::kRowWords);
      copy_part(turn);
      SGO_UNROLL
      for (int i = 0; i < kTaps * kRun / 2; i++) {
        const int j = i % 4, down = i / 4 % 3, across = i / 12, slot_row = row - (down == 0);
        if (is_inside(slot_row, G::kRows))
          add_product<T>(samples[2 * slot_row + (down != 1)][2 * j + (across != 1)],
                         weights[3 * down + across], columns[j + (across == 0)]);
      }
      return true;
    });
  }

  // Filters one of the lane's two channels, which is the first in `samples`.
  template <bool kIsSeparable>
  SGO_INLINE void finish(const Samples& samples, const Stage& stage, u32 step, i32 half) const {
    const u32 thread = hidden_thread();
    const i32 own = thread % kWarpSize, g = own / 4, t = own % 4;
    float lines[2][kSampleRows][kRun + kReach];
    const i32 neighbour = own - t + (t + 1) % 4;
    SGO_UNROLL
    for (int i = 0; i < kSampleRows * kRun; i++) {
      const int row = i / kRun, j = i % kRun;
      lines[0][row][j] = samples[row][j][0], lines[1][row][j] = samples[row][j][1];
      if (j >= kReach) continue;
      lines[0][row][kRun + j] = __shfl_sync(kAllLanes, lines[0][row][j], neighbour);
      lines[1][row][kRun + j] = __shfl_sync(kAllLanes, lines[1][row][j], neighbour);
      if (t == 3) lines[0][row][kRun + j] = lines[1][row][kRun + j];
    }
    float taps[kSize][kSize], column_taps[kSize], filtered[2][kSampleRows][kRun] = {};
    read_shared<kSize>(column_taps, shared.column_taps);
    SGO_UNROLL
    for (int k = 0; k < kSize; k++) read_shared<kSize>(taps[k], shared.taps[k]);
    SGO_UNROLL
    for (int i = 0; i < 2 * kSampleRows && kIsSeparable; i++)
      fir<1, 1>(filtered[i % 2][i / 2], lines[i % 2][i / 2], taps[1]);

    const Epilogue& epilogue = p.call.epilogue;
    u32 image = step;
    const i32 top = peel(image, p.image_steps) * kSampleRows - kReach;
    const i32 channel = block * G::kOutputs + warp % 2 * 16 + 8 * half + g;
    const bool is_real = channel < sizes.outputs;
    const i32 width = 2 * sizes.width, height = is_real && step >= begin ? 2 * sizes.height : 0;
    const i32 strip = 2 * (warp / 2 * G::kWarpColumns), column = strip + kRun * t;
    const i32 room = min(strip + 2 * G::kWarpColumns, width - 2 * left) - column;
    T* const y = reinterpret_cast<T*>(p.call.y) +
                 (i64(image) * sizes.outputs + channel) * (2 * sizes.height * width) +
                 (top * width + 2 * left + column);
    const float bias =
        p.activation.gain *
        load_if(epilogue.bias && is_real, reinterpret_cast<const float*>(epilogue.bias) + channel);
    const float noise_gain = p.activation.gain * value_or<float>(epilogue.noise_gain, 0, 1);

    repeat_while<2 * (kSampleRows + kReach)>([&](auto turn) {
      constexpr int row = decltype(turn)::kIs / 2, run = decltype(turn)::kIs % 2;
      constexpr int kLanes = G::kCopyColumns;
      const auto open = [&](int j) {
        return reinterpret_cast<Vector<T, kLanes>*>(
            shared.open[row % kSampleRows % kReach][half][run][j / kLanes][thread]);
      };
      float v[kRun];
      SGO_UNROLL
      for (int j = 0; j < kRun; j++) v[j] = bias;
      SGO_UNROLL
      for (int j = 0; j < kRun && row < kReach; j += kLanes)
        widen_all(reinterpret_cast<float (&)[kLanes]>(v[j]), *open(j));
      SGO_UNROLL
      for (int k = max(kReach - row, 0); k < min(kSampleRows + kReach - row, int(kSize)); k++) {
        const int sample_row = row + k - kReach;
        if constexpr (kIsSeparable)
          fir<1, 1>(v, filtered[run][sample_row], {column_taps[k]});
        else
          fir<1, 1>(v, lines[run][sample_row], taps[k]);
      }

      if constexpr (row < kSampleRows) {
        float noise[kRun];
        // The last run, which is thrown away, has no noise to read.
        read_shared<4>(noise,
                       stage.noise[row] + min(column + 4 * kRun * run, 2 * G::kColumns - kRun));
        SGO_UNROLL
        for (int j = 0; j < kRun; j++) v[j] = rectify(p.activation, noise[j] * noise_gain + v[j]);
        store_run(y + row * width + 4 * kRun * run,
                  is_inside(top + row, height) ? room - 4 * kRun * run : 0, v);
      } else {
        SGO_UNROLL
        for (int j = 0; j < kRun; j += kLanes)
          *open(j) = narrow_all<T>(reinterpret_cast<const float (&)[kLanes]>(v[j]));
      }
      return true;
    });
  }

  const UpsamplingConvolutionParams& p;
  const ConvolutionSizes& sizes;
  typename G::Shared& shared;
  const i32 warp, chunks;
  i32 block, left;
  u32 begin, end;  // the block's steps
};

}  // namespace sgo
