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
#include "modulated_conv2d/pass.h"
#include "modulated_conv2d/tile_products.cuh"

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
    u32 coming_step = first;  // these two say what is fetched next
    i32 coming_chunk = 0;
    const auto fetch_next = [&](Stage& stage) {
      if (coming_step >= end) return;
      fetch(stage, coming_step, coming_chunk);
      if (++coming_chunk == chunks) coming_chunk = 0, coming_step++;
    };
    Pipeline pipeline(shared.stages, fetch_next);
    const bool is_busy = left + warp / 2 * G::kWarpColumns < sizes.width;
    SGO_UNROLL
    for (int i = 0; i < kSize * kSize; i++)  // 4 makes up for the zeros between the pixels
      taps[i / kSize][i % kSize] =
          4 * p.rectifier.gain * tap_at<float>(p.call.filter, i / kSize, i % kSize);

    SGO_NO_UNROLL
    for (u32 step = first; step < end; step++) {
      Samples samples = {};
      const Stage* stage;
      i32 chunk = 0;
      SGO_NO_UNROLL
      do {
        stage = &pipeline.next(fetch_next);
        if (is_busy) multiply(samples, *stage);
      } while (++chunk < chunks);
      SGO_NO_UNROLL
      for (i32 half = 0; half < 2 && is_busy; half++) {
        finish(samples, *stage, step, half);
        SGO_UNROLL
        for (int i = 0; i < kSampleRows * kRun; i++) {
          float (&four)[4] = samples[i / kRun][i % kRun];
          four[0] = four[2], four[1] = four[3];
        }
      }
    }
  }

 private:
  SGO_INLINE void fetch(Stage& stage, u32 step, i32 chunk) const {
    u32 image = step;
    const i32 top = peel(image, p.image_steps) * G::kRows, channel = chunk * kChunk<T>;
    const T* const x = reinterpret_cast<const T*>(p.call.x) +
                       (i64(image) * sizes.inputs + channel) * sizes.height * sizes.width;
    copy_patch<G::kRows + 1, G::kCopies, 16, G::kRowWords, G::kSkewWords>(
        stage.x, Planes<T>{x, sizes.inputs - channel, sizes.height, sizes.width}, top - 1,
        left - G::kCopyColumns);
    copy_fragments(
        stage.fragments,
        reinterpret_cast<const T*>(p.call.fragments) + image * p.call.fragments_image_stride,
        block * chunks + chunk);

    // A warp copies a row of the noise.
    if (chunk + 1 < chunks || 4 * lane() >= 2 * G::kColumns) return;
    const i32 row = 2 * top - kReach + warp, column = 2 * left + 4 * lane();
    ptx::copy_or_clear<16>(
        stage.noise[warp] + 4 * lane(), 0,
        noise_of<float>(p.call.epilogue, image) + (row * 2 * sizes.width + column),
        p.call.epilogue.noise && is_inside(row, 2 * sizes.height) && column < 2 * sizes.width);
  }

  SGO_INLINE void multiply(Samples& samples, const Stage& stage) const {
    const i32 slot = warp / 2 * G::kWarpColumns + 4 * (lane_g() / 2 + lane_g() % 2 * 4);
    const u32* const first =
        stage.x[lane_t()] + lane_t() / 2 * G::kSkewWords + 4 + slot * i32(sizeof(T)) / 4;
    u32 weights[kTaps][4];
    SGO_UNROLL
    for (int tap = 0; tap < kTaps; tap++)
      read_fragment(weights[tap], stage.fragments[2 * tap + warp % 2]);
    repeat_while<G::kRows + 1>([&](auto turn) {
      constexpr int row = decltype(turn)::kIs;
      u32 columns[kRun / 2 + 1][2];
      read_columns<T, G::kChannelWords, -1>(columns, first + row * G::kRowWords);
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
  SGO_INLINE void finish(const Samples& samples, const Stage& stage, u32 step, i32 half) const {
    float lines[2][kSampleRows][kRun + kReach];
    const i32 neighbour = lane() - lane_t() + (lane_t() + 1) % 4;
    SGO_UNROLL
    for (int i = 0; i < kSampleRows * kRun; i++) {
      const int row = i / kRun, j = i % kRun;
      lines[0][row][j] = samples[row][j][0], lines[1][row][j] = samples[row][j][1];
      if (j >= kReach) continue;
      lines[0][row][kRun + j] = __shfl_sync(kAllLanes, lines[0][row][j], neighbour);
      lines[1][row][kRun + j] = __shfl_sync(kAllLanes, lines[1][row][j], neighbour);
      if (lane_t() == 3) lines[0][row][kRun + j] = lines[1][row][kRun + j];
    }

    const Epilogue& epilogue = p.call.epilogue;
    u32 image = step;
    const i32 top = peel(image, p.image_steps) * kSampleRows - kReach;
    const i32 channel = block * G::kOutputs + warp % 2 * 16 + 8 * half + lane_g();
    const bool is_real = channel < sizes.outputs;
    const i32 width = 2 * sizes.width, height = is_real && step >= begin ? 2 * sizes.height : 0;
    const i32 strip = 2 * (warp / 2 * G::kWarpColumns), column = strip + kRun * lane_t();
    const i32 room = min(strip + 2 * G::kWarpColumns, width - 2 * left) - column;
    T* const y = reinterpret_cast<T*>(p.call.y) +
                 (i64(image) * sizes.outputs + channel) * (2 * sizes.height * width) +
                 (top * width + 2 * left + column);
    const float bias =
        p.rectifier.gain *
        load_if(epilogue.bias && is_real, reinterpret_cast<const float*>(epilogue.bias) + channel);
    const float noise_gain = p.rectifier.gain * value_or<float>(epilogue.noise_gain, 0, 1);

    repeat_while<2 * (kSampleRows + kReach)>([&](auto turn) {
      constexpr int row = decltype(turn)::kIs / 2, run = decltype(turn)::kIs % 2;
      constexpr int kLanes = G::kCopyColumns;
      const auto open = [&](int j) {
        return reinterpret_cast<Vector<T, kLanes>*>(
            shared.open[row % kSampleRows % kReach][half][run][j / kLanes][threadIdx.x]);
      };
      float v[kRun];
      SGO_UNROLL
      for (int j = 0; j < kRun; j++) v[j] = bias;
      SGO_UNROLL
      for (int j = 0; j < kRun && row < kReach; j += kLanes)
        widen_all(reinterpret_cast<float (&)[kLanes]>(v[j]), *open(j));
      SGO_UNROLL
      for (int k = 0; k < kSize; k++)
        if (is_inside(row + k - kReach, kSampleRows))
          fir<1, 1>(v, lines[run][(row + k + 1) % kSampleRows], taps[k]);

      if constexpr (row < kSampleRows) {
        float noise[kRun];
        // The last run, which is thrown away, has no noise to read.
        read_shared<4>(noise, reinterpret_cast<const float*>(stage.noise[row]) +
                                  min(column + 4 * kRun * run, 2 * G::kColumns - kRun));
        SGO_UNROLL
        for (int j = 0; j < kRun; j++) v[j] = rectify(p.rectifier, noise[j] * noise_gain + v[j]);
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
  float taps[kSize][kSize];
};

}  // namespace sgo
