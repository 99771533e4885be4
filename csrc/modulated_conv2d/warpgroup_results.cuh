// Takes the sums of warpgroup_convolution.cuh through the epilogue to y.
#pragma once

#include "modulated_conv2d/passes.cuh"
#include "modulated_conv2d/warpgroup_feed.cuh"

namespace sgo {

template <class T, class G, bool kIsAligned>
struct WarpgroupResults {
  static constexpr int kRows = G::kGroupRows, kEights = G::kOutputs / 8;
  // By row and eight channels; then channels 2t and 2t + 1 of column 2g, and of 2g + 1.
  using Sums = float[kRows][kEights][4];
  using Noise = float[kRows][2];

  const TiledConvolutionParams& p;
  const WarpgroupPatch<T, G, kIsAligned>& tile;
  const i32 group, warp;
  const i32 own = hidden_thread() % kWarpSize, g = own / 4, t = own % 4;
  const ConvolutionSizes& sizes = p.call.sizes;
  const i32 height = sizes.height + 2 * sizes.padding - 2,
            width = sizes.width + 2 * sizes.padding - 2;
  const i32 top = tile.top + group * kRows, first_channel = tile.block * G::kOutputs;

  // A tile starts with this, which has then arrived when it is needed.
  SGO_INLINE void load_noise(Noise& noise) const {
    const Epilogue& epilogue = p.call.epilogue;
    const i32 column = tile.left + 16 * warp + 2 * g;
    SGO_UNROLL
    for (int row = 0; row < kRows; row++)
      load_wide(noise[row], epilogue.noise && top + row < height && column < width,
                noise_of<float>(epilogue, tile.image) + ((top + row) * width + column));
  }

  SGO_INLINE void activate(Sums& sums, const Noise& noise) const {
    const Epilogue& epilogue = p.call.epilogue;
    const float gain = p.activation.gain,
                noise_gain = gain * value_or<float>(epilogue.noise_gain, 0, 1);
    SGO_UNROLL
    for (int k = 0; k < 2 * kEights; k++) {
      const i32 channel = first_channel + k / 2 * 8 + 2 * t + k % 2;
      const float bias = gain * load_if(epilogue.bias && channel < sizes.outputs,
                                        reinterpret_cast<const float*>(epilogue.bias) + channel);
      SGO_UNROLL
      for (int i = 0; i < 2 * kRows; i++) {
        float& value = sums[i / 2][k / 2][i % 2 * 2 + k % 2];
        const float added = kIsAligned ? noise[i / 2][i % 2] * noise_gain + bias : bias;
        value = rectify(p.activation, value * gain + added);
      }
    }
  }

  // A warp's own 16-bit results are short pieces of rows. So they go by way of shared memory, and
  // it stores whole rows of two channels.
  SGO_INLINE void store(const Sums& sums, typename G::Results (&buffers)[2]) const {
    if constexpr (sizeof(T) == 4) {
      const auto to = place<2>(2 * t, 0, 16 * warp + 2 * g);
      SGO_UNROLL
      for (int i = 0; i < 2 * kEights * kRows; i++) {
        const int eight = i / kRows / 2, k = i / kRows % 2, row = i % kRows;
        to.store(8 * eight + k, row, pair(sums, row, eight, k));
      }
    } else {
      // A lane's share of a row, and how many rows a warp stores at once.
      constexpr int kRun = kIsAligned ? 8 : 2, kLanes = kWarpgroupColumns / kRun;
      constexpr int kChannels = kIsAligned ? 2 : 1, kAtOnce = kIsAligned ? 2 : 1;
      const i32 channel = 2 * warp + own / kLanes % 2, first_row = own / kLanes / 2;
      const auto to = place<kRun>(channel, first_row, own % kLanes * kRun);
      if constexpr (kEights % 2) ptx::wait_for_warpgroup(group);  // for the tile before
      SGO_UNROLL
      for (int eight = 0; eight < kEights; eight++) {
        auto& results = buffers[eight % 2];
        SGO_UNROLL
        for (int i = 0; i < 2 * kRows; i++)
          results[i / 2][2 * t + i % 2][8 * warp + g] =
              bit_cast<u32>(pair(sums, i / 2, eight, i % 2));
        ptx::wait_for_warpgroup(group);
        constexpr int kSteps = divide_up(kRows, kAtOnce), kCount = 2 / kChannels * kSteps;
        Vector<T, kRun> runs[kCount];
        SGO_UNROLL
        for (int i = 0; i < kCount; i++) {
          const i32 row = min(first_row + i % kSteps * kAtOnce, kRows - 1);
          runs[i] =
              reinterpret_cast<Vector<T, kRun>*>(results[row][channel + i / kSteps])[own % kLanes];
        }
        SGO_UNROLL
        for (int i = 0; i < kCount; i++)
          to.store(8 * eight + i / kSteps, i % kSteps * kAtOnce, runs[i]);
      }
    }
  }

 private:
  static SGO_INLINE Vector<T, 2> pair(const Sums& sums, int row, int eight, int k) {
    return narrow_all<T, 2>({sums[row][eight][k], sums[row][eight][k + 2]});
  }

  // A place in y, with the channels and the group's rows that there are from it on.
  template <int kRun>
  struct Place {
    T* first;
    i32 channels, rows, plane_bytes, row_bytes;

    SGO_INLINE void store(int channel, int row, Vector<T, kRun> run) const {
      T* const to = ptx::advance(ptx::advance(first, channel, plane_bytes), row, row_bytes);
      store_if(row < (channel < channels ? rows : 0), reinterpret_cast<Vector<T, kRun>*>(to), run);
    }
  };

  template <int kRun>
  SGO_INLINE Place<kRun> place(i32 channel, i32 row, i32 column) const {
    const i32 pitch = p.call.result_pitch, plane_bytes = height * pitch * sizeof(T);
    channel += first_channel, column += tile.left;
    return {ptx::advance(reinterpret_cast<T*>(p.call.y) + ((top + row) * pitch + column),
                         tile.image * sizes.outputs + channel, plane_bytes),
            sizes.outputs - channel, column < width ? min(height - top, +kRows) - row : 0,
            plane_bytes, pitch * i32(sizeof(T))};
  }
};

}  // namespace sgo
