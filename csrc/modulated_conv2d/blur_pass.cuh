// The pass after a transposed convolution: a 4x4 filter, from channels-last to planar, with the
// scale and the epilogue. A thread has four channels of four columns, and walks down a strip of
// rows. Each row that it reads adds to the four rows of results that are open.
#pragma once

#include "modulated_conv2d/passes.cuh"

namespace sgo {

template <class T>
SGO_INLINE void blur_pass(const BlurPassParams& p) {
  constexpr int kChannels = kBlurChannels, kPixels = kPixelsPerThread, kSize = kBlurTaps;
  using Channels = Vector<T, kChannels>;
  const BlurPassCall& call = p.call;
  const Tensor &x = call.source, &y = call.result;
  const i32 lane = threadIdx.x % kWarpSize;
  u64 image = thread_index(kPassThreads) / kWarpSize;
  const i32 channel =
      (i32(peel(image, p.channel_groups)) * kChannelLanes + lane % kChannelLanes) * kChannels;
  const i32 left =
      (i32(peel(image, p.column_groups)) * kPixelLanes + lane / kChannelLanes) * kPixels;
  const i32 top = i32(peel(image, p.strips)) * p.strip_rows,
            bottom = min(top + p.strip_rows, y.height);
  const i32 real = i32(y.channels) - channel;
  if (image >= u64(y.batch) || real <= 0 || left >= y.width) return;

  float taps[kSize][kSize], scales[kChannels] = {}, biases[kChannels] = {};
  SGO_UNROLL
  for (int i = 0; i < kSize * kSize; i++)
    taps[i / kSize][i % kSize] = tap_at<float>(call.filter, i / kSize, i % kSize);
  SGO_UNROLL
  for (int c = 0; c < kChannels; c++) {
    if (c >= real) break;
    scales[c] = float(call.filter_gain) *
                value_or<float>(call.factors, image * y.channels + channel + c, 1);
    biases[c] = value_or<float>(call.epilogue.bias, channel + c, 0);
  }
  const float noise_gain = value_or<float>(call.epilogue.noise_gain, 0, 1);
  const u32 columns = inside_bits(left - call.pad_x, kPixels + kSize - 1, x.width);
  const Cursor<const T> source = Cursor<const T>(x, u32(image), channel).right(left - call.pad_x);

  Channels coming[kPixels + kSize - 1];
  const auto fetch = [&](i32 row) {
    const u32 wanted =
        is_inside(row - call.pad_y, x.height) && row < bottom + kSize - 1 ? columns : 0;
    SGO_UNROLL
    for (int i = 0; i < kPixels + kSize - 1; i++)
      coming[i] = load_if(wanted >> i & 1,
                          source.down(row - call.pad_y).right(i).template as<const Channels>());
  };

  float open[kSize][kChannels][kPixels] = {};  // the first is the row that will be finished next
  fetch(top);
  SGO_NO_UNROLL
  for (i32 row = top; row < bottom + kSize - 1; row++) {
    float v[kPixels + kSize - 1][kChannels], noise[kPixels];
    SGO_UNROLL
    for (int i = 0; i < kPixels + kSize - 1; i++) widen_all(v[i], coming[i]);
    fetch(row + 1);
    const i32 finished = row - (kSize - 1), pixel = finished * y.width + left;
    load_wide(noise, call.epilogue.noise && finished >= top,
              noise_of<float>(call.epilogue, i32(image)) + pixel);
    SGO_UNROLL
    for (int i = 0; i < kSize * kChannels * kPixels; i++) {
      const int r = i / (kChannels * kPixels), c = i / kPixels % kChannels, column = i % kPixels;
      float sum = r + 1 < kSize ? open[(r + 1) % kSize][c][column] : 0;
      SGO_UNROLL
      for (int k = 0; k < kSize; k++) sum += taps[kSize - 1 - r][k] * v[column + k][c];
      open[r][c][column] = sum;
    }
    if (finished < top) continue;
    SGO_UNROLL
    for (int c = 0; c < kChannels; c++) {
      float results[kPixels];
      SGO_UNROLL
      for (int i = 0; i < kPixels; i++)
        results[i] = p.activation.forward(
            kLrelu, open[0][c][i] * scales[c] + (noise[i] * noise_gain + biases[c]));
      store_if(c < real,
               reinterpret_cast<Vector<T, kPixels>*>(plane_of<T>(y, image, channel + c) + pixel),
               narrow_all<T>(results));
      if (call.bare_result)
        store_scaled(c < real,
                     reinterpret_cast<T*>(call.bare_result) +
                         (image * y.channels + channel + c) * y.channel_stride + pixel,
                     open[0][c], scales[c]);
    }
  }
}

}  // namespace sgo
