// The passes beside a convolution with a stride: a 4x4 filter with the scale, from channels-last to
// planar or back. A thread has four channels of four columns, and walks down a strip of rows. Each
// row that it reads adds to the four rows of results that are open.
#pragma once

#include "modulated_conv2d/passes.cuh"

namespace sgo {

struct BlurStrip {
  static constexpr int kChannels = kBlurChannels, kPixels = kPixelsPerThread, kSize = kBlurTaps;
  static constexpr int kRead = kPixels + kSize - 1;
  // Registers have room for one row in flight, which is too little to hide the memory's delay. So
  // the lanes share out a later row, and ask the cache for it.
  static constexpr int kRowsAhead = 2;

  u64 image;
  i32 channel, left, top, bottom;
  i32 real;  // how many of its channels are not padding
  float taps[kSize][kSize], scales[kChannels] = {};
  float open[kSize][kChannels][kPixels] = {};  // the first is the row that will be finished next

  // False if this thread has nothing to do.
  SGO_INLINE bool start(const BlurPassParams& p, i64 channels) {
    const BlurPassCall& call = p.call;
    const i32 lane = threadIdx.x % kWarpSize;
    image = thread_index(kPassThreads) / kWarpSize;
    channel =
        (i32(peel(image, p.channel_groups)) * kChannelLanes + lane % kChannelLanes) * kChannels;
    image = image * kPixelLanes + lane / kChannelLanes;
    left = i32(peel(image, p.columns)) * kPixels + first_blurred_column(call);
    top = i32(peel(image, p.strips)) * p.strip_rows;
    bottom = min(top + p.strip_rows, call.result.height);
    real = i32(channels) - channel;
    if (image >= u64(call.result.batch) || channel >= call.result.channels) return false;
    SGO_UNROLL
    for (int i = 0; i < kSize * kSize; i++)
      taps[i / kSize][i % kSize] = tap_at<float>(call.filter, i / kSize, i % kSize);
    const i64 first = call.scales_offset + image * channels + channel;
    SGO_UNROLL
    for (int c = 0; c < kChannels; c++)
      if (c < real)
        scales[c] = float(call.filter_gain) * value_or<float>(call.factors, first + c, 1);
    return true;
  }

  // Whether the source has this row, counted with its padding, and the strip needs it.
  SGO_INLINE bool reads(const BlurPassCall& call, i32 row) const {
    return is_inside(row - call.pad_y, call.source.height) && row < bottom + kSize - 1;
  }

  // value(column, channel) gives the next row.
  template <class Value>
  SGO_INLINE void add_row(Value value) {
    SGO_UNROLL
    for (int i = 0; i < kSize * kChannels * kPixels; i++) {
      const int r = i / (kChannels * kPixels), c = i / kPixels % kChannels, column = i % kPixels;
      float sum = r + 1 < kSize ? open[(r + 1) % kSize][c][column] : 0;
      SGO_UNROLL
      for (int k = 0; k < kSize; k++) sum += taps[kSize - 1 - r][k] * value(column + k, c);
      open[r][c][column] = sum;
    }
  }
};

// With the epilogue. P is the type in channels-last.
template <class T, class P>
SGO_INLINE void blur_to_planes(const BlurPassParams& p) {
  using S = BlurStrip;
  using Channels = Vector<P, S::kChannels>;
  const BlurPassCall& call = p.call;
  const Tensor &x = call.source, &y = call.result;
  S strip;
  if (!strip.start(p, y.channels)) return;
  float biases[S::kChannels] = {};
  SGO_UNROLL
  for (int c = 0; c < S::kChannels; c++)
    if (c < strip.real) biases[c] = value_or<float>(call.epilogue.bias, strip.channel + c, 0);
  const float noise_gain = value_or<float>(call.epilogue.noise_gain, 0, 1);
  const u32 columns = inside_bits(strip.left - call.pad_x, S::kRead, x.width);
  const auto source =
      Cursor<const P>(x, u32(strip.image), strip.channel).right(strip.left - call.pad_x);

  Channels coming[S::kRead];
  const auto fetch = [&](i32 row) {
    const u32 wanted = strip.reads(call, row) ? columns : 0;
    const i32 later = row + S::kRowsAhead, own = 2 + threadIdx.x % kChannelLanes;
    if (strip.reads(call, later) && columns >> own & 1)
      ptx::prefetch(source.down(later - call.pad_y).right(own).address);
    SGO_UNROLL
    for (int i = 0; i < S::kRead; i++)
      coming[i] = load_if(wanted >> i & 1,
                          source.down(row - call.pad_y).right(i).template as<const Channels>());
  };

  fetch(strip.top);
  SGO_NO_UNROLL
  for (i32 row = strip.top; row < strip.bottom + S::kSize - 1; row++) {
    float v[S::kRead][S::kChannels], noise[S::kPixels];
    SGO_UNROLL
    for (int i = 0; i < S::kRead; i++) widen_all(v[i], coming[i]);
    fetch(row + 1);
    const i32 finished = row - (S::kSize - 1), pixel = finished * y.width + strip.left;
    load_wide(noise, call.epilogue.noise && finished >= strip.top,
              noise_of<float>(call.epilogue, i32(strip.image)) + pixel);
    strip.add_row([&](int column, int c) { return v[column][c]; });
    if (finished < strip.top) continue;
    SGO_UNROLL
    for (int c = 0; c < S::kChannels; c++) {
      float results[S::kPixels];
      SGO_UNROLL
      for (int i = 0; i < S::kPixels; i++)
        results[i] = p.activation.forward(
            kLrelu, strip.open[0][c][i] * strip.scales[c] + (noise[i] * noise_gain + biases[c]));
      const i64 at = (strip.image * y.channels + strip.channel + c) * y.channel_stride + pixel;
      store_if(c < strip.real,
               reinterpret_cast<Vector<T, S::kPixels>*>(reinterpret_cast<T*>(y.data) + at),
               narrow_all<T>(results));
      if (call.bare_result)
        store_scaled(c < strip.real, reinterpret_cast<T*>(call.bare_result) + at, strip.open[0][c],
                     strip.scales[c]);
    }
  }
}

template <class T, class P>
SGO_INLINE void blur_to_pixels(const BlurPassParams& p) {
  using S = BlurStrip;
  using Pixels = Vector<T, S::kPixels>;
  const BlurPassCall& call = p.call;
  const Tensor &x = call.source, &y = call.result;
  S strip;
  if (!strip.start(p, x.channels)) return;
  const i32 left = strip.left - call.pad_x;
  const T* const source = plane_of<T>(x, strip.image, strip.channel) + left;
  const auto result = Cursor<P>(y, u32(strip.image), strip.channel).right(strip.left);
  const u32 columns = inside_bits(strip.left, S::kPixels, y.width);

  Pixels coming[S::kChannels][2];
  const auto fetch = [&](i32 row) {
    const i32 channels = strip.reads(call, row) ? strip.real : 0;
    const T* const first = ptx::advance(source, row - call.pad_y, x.width * sizeof(T));
    const i32 own = threadIdx.x / kChannelLanes % S::kChannels;
    if (strip.reads(call, row + S::kRowsAhead) && own < strip.real && is_inside(left, x.width))
      ptx::prefetch(first + S::kRowsAhead * x.width + own * x.channel_stride);
    SGO_UNROLL
    for (int i = 0; i < 2 * S::kChannels; i++)
      coming[i / 2][i % 2] =
          load_if(i / 2 < channels && is_inside(left + i % 2 * S::kPixels, x.width),
                  reinterpret_cast<const Pixels*>(first + i / 2 * x.channel_stride) + i % 2);
  };

  fetch(strip.top);
  SGO_NO_UNROLL
  for (i32 row = strip.top; row < strip.bottom + S::kSize - 1; row++) {
    float v[S::kChannels][2][S::kPixels];
    SGO_UNROLL
    for (int i = 0; i < 2 * S::kChannels; i++) widen_all(v[i / 2][i % 2], coming[i / 2][i % 2]);
    fetch(row + 1);
    strip.add_row(
        [&](int column, int c) { return v[c][column / S::kPixels][column % S::kPixels]; });
    const i32 finished = row - (S::kSize - 1);
    if (finished < strip.top) continue;
    SGO_UNROLL
    for (int i = 0; i < S::kPixels; i++) {
      float results[S::kChannels];
      SGO_UNROLL
      for (int c = 0; c < S::kChannels; c++) {
        results[c] = strip.open[0][c][i] * strip.scales[c];
        if (sizeof(P) == 4 && call.pixel_form == kRoundedToTf32)
          results[c] = round_to_tf32(results[c]);
      }
      store_if(columns >> i & 1,
               result.down(finished).right(i).template as<Vector<P, S::kChannels>>(),
               narrow_all<P>(results));
    }
  }
}

}  // namespace sgo
