// The passes over images on the GPU. Memory is their only limit. Each warp takes one part of its
// channels' pixels and writes sums of its own, so their order is fixed.
#pragma once

#include "common/memory.cuh"
#include "modulated_conv2d/pass.h"
#include "modulated_conv2d/weights.h"

namespace sgo {

template <class T, int kCount>
SGO_INLINE void load_wide(Wide<T> (&values)[kCount], bool condition, const T* from) {
  widen_all(values, load_if(condition, reinterpret_cast<const Vector<T, kCount>*>(from)));
}

template <class T, int kCount>
SGO_INLINE void store_scaled(bool condition, T* to, const Wide<T> (&values)[kCount],
                             Wide<T> scale) {
  Wide<T> scaled[kCount];
  SGO_UNROLL
  for (int i = 0; i < kCount; i++) scaled[i] = values[i] * scale;
  store_if(condition, reinterpret_cast<Vector<T, kCount>*>(to), narrow_all<T>(scaled));
}

// Planar on both sides. A warp has one channel, and a thread kCount pixels at a time.
template <class T, int kCount>
SGO_INLINE void planar_pass(const PassParams<Wide<T>>& p) {
  using W = Wide<T>;
  constexpr int kRounds = 4;  // whose loads are in flight together
  const PassCall& call = p.call;
  u64 index = thread_index(kPassThreads) / kWarpSize;
  const i32 part = i32(peel(index, p.parts)), channel = i32(peel(index, call.channels));
  if (index >= u64(call.images)) return;
  const i32 image = i32(index), end = min((part + 1) * p.span, call.pixels);
  const i64 plane = (i64(image) * call.channels + channel) * call.pixels;
  const W noise_gain = value_or<W>(call.epilogue.noise_gain, 0, 1);
  PassChannel<W> own;
  own.start(call, image, channel);

  with_mode(call.mode, [&](auto mode) {
    using M = decltype(mode);
    const i32 step = kWarpSize * kCount;
    SGO_NO_UNROLL
    for (i32 first = part * p.span + threadIdx.x % kWarpSize * kCount; first < end;
         first += kRounds * step) {
      W v[kRounds][kCount], other[kRounds][kCount] = {}, noise[kRounds][kCount] = {};
      W convolved[kRounds][kCount] = {};
      SGO_UNROLL
      for (int round = 0; round < kRounds; round++) {
        const i32 pixel = first + round * step;
        load_wide(v[round], pixel < end, reinterpret_cast<const T*>(call.source) + plane + pixel);
        if (M::kSums)
          load_wide(other[round], pixel < end && call.other,
                    reinterpret_cast<const T*>(call.other) + plane + pixel);
        if (M::kIs == kThroughActivation)
          load_wide(convolved[round], pixel < end && call.convolved,
                    reinterpret_cast<const T*>(call.convolved) + plane + pixel);
        if (M::kIs != kScaleAndDot)
          load_wide(noise[round], pixel < end && call.epilogue.noise,
                    noise_of<W>(call.epilogue, image) + pixel);
      }
      SGO_UNROLL
      for (int round = 0; round < kRounds; round++) {
        const i32 pixel = first + round * step;
        if (M::kIs == kScaleAndFinish && call.bare_result)
          store_scaled(pixel < end, reinterpret_cast<T*>(call.bare_result) + plane + pixel,
                       v[round], own.scale);
        SGO_UNROLL
        for (int i = 0; i < kCount; i++)
          v[round][i] = own.template take<M::kIs>(p.activation, v[round][i], other[round][i],
                                                  convolved[round][i], noise[round][i], noise_gain);
        store_if(
            pixel < end,
            reinterpret_cast<Vector<T, kCount>*>(reinterpret_cast<T*>(call.result) + plane + pixel),
            narrow_all<T>(v[round]));
      }
    }
    if (!call.sums) return;
    SGO_UNROLL
    for (int kind = 0; kind < M::kSums; kind++) {
      const W sum = warp_sum(own.sums[kind]);
      if (threadIdx.x % kWarpSize == 0) *sum_at(p, image, channel, kind, part) = sum;
    }
  });
}

// From planar to channels-last, or back. A thread turns over a square of one vector of channels by
// four pixels in its registers. A warp's accesses are then runs of 64 bytes or more on both sides,
// and a block's warps lie side by side along the pixels. P is the type in channels-last.
template <class T, class P, bool kToPixels, PassMode kMode>
SGO_INLINE void transposing_pass(const PassParams<float>& p) {
  constexpr int kChannels = 16 / sizeof(T), kPixels = kPixelsPerThread;
  constexpr int kWarpPixels = kPixelLanes * kPixels;
  using Channels = Vector<P, kChannels>;
  using Pixels = Vector<T, kPixels>;
  const PassCall& call = p.call;
  const i32 pitch = kToPixels ? call.result_pitch : call.source_pitch;
  const i32 lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  u64 index = blockIdx.x;
  const i32 group = i32(peel(index, divide_up(pitch, kChannelLanes * kChannels)));
  const i32 stretch = i32(peel(index, p.parts / kPassWarps)), image = i32(index);
  const i32 first_channel = (group * kChannelLanes + lane % kChannelLanes) * kChannels;
  const i32 real = call.channels - first_channel;  // how many of this thread's are not padding
  const i32 begin =
      stretch * kPassWarps * p.span + warp * kWarpPixels + lane / kChannelLanes * kPixels;
  const i32 end = first_channel < pitch ? min((stretch + 1) * kPassWarps * p.span, call.pixels) : 0;
  const i64 planes = (i64(image) * call.channels + first_channel) * call.pixels;
  const float noise_gain = value_or<float>(call.epilogue.noise_gain, 0, 1);
  PassChannel<float> own[kChannels];
  SGO_UNROLL
  for (int c = 0; c < kChannels; c++)
    if (c < real) own[c].start(call, image, first_channel + c);

  SGO_NO_UNROLL
  for (i32 pixel = begin; pixel < end; pixel += kPassWarps * kWarpPixels) {
    const auto in_plane = [&](u64 data, int c) {
      return reinterpret_cast<Pixels*>(reinterpret_cast<T*>(data) + planes + i64(c) * call.pixels +
                                       pixel);
    };
    const auto in_pixel = [&](u64 data, int i) {
      return reinterpret_cast<Channels*>(reinterpret_cast<P*>(data) +
                                         (i64(image) * call.pixels + pixel + i) * pitch +
                                         first_channel);
    };
    Pixels planar[kChannels], other[kChannels] = {}, convolved[kChannels] = {};
    Channels interleaved[kPixels];
    SGO_UNROLL
    for (int c = 0; c < kChannels; c++) {
      if (kToPixels) planar[c] = load_if<Pixels>(c < real, in_plane(call.source, c));
      if (Mode<kMode>::kSums)
        other[c] = load_if<Pixels>(c < real && call.other, in_plane(call.other, c));
      if (kMode == kThroughActivation)
        convolved[c] = load_if<Pixels>(c < real && call.convolved, in_plane(call.convolved, c));
    }
    SGO_UNROLL
    for (int i = 0; i < kPixels && !kToPixels; i++)
      interleaved[i] = load<Channels>(in_pixel(call.source, i));
    float noise[kPixels] = {};
    if (kMode != kScaleAndDot)
      load_wide(noise, call.epilogue.noise, noise_of<float>(call.epilogue, image) + pixel);

    float turned[kPixels][kChannels];
    SGO_UNROLL
    for (int i = 0; i < kPixels && !kToPixels; i++) widen_all(turned[i], interleaved[i]);
    SGO_UNROLL
    for (int c = 0; c < kChannels; c++) {
      float v[kPixels], second[kPixels], third[kPixels];
      if (kToPixels) widen_all(v, planar[c]);
      SGO_UNROLL
      for (int i = 0; i < kPixels && !kToPixels; i++) v[i] = turned[i][c];
      widen_all(second, other[c]);
      widen_all(third, convolved[c]);
      if (!kToPixels && kMode == kScaleAndFinish && call.bare_result)
        store_scaled(c < real, in_plane(call.bare_result, c)->at, v, own[c].scale);
      SGO_UNROLL
      for (int i = 0; i < kPixels; i++) {
        // On the way to the convolution there is no epilogue.
        if (kToPixels && kMode == kScaleAndFinish)
          turned[i][c] = v[i] * own[c].scale;
        else
          turned[i][c] = v[i] = own[c].template take<kMode>(p.activation, v[i], second[i], third[i],
                                                            noise[i], noise_gain);
      }
      if (!kToPixels) store_if(c < real, in_plane(call.result, c), narrow_all<T>(v));
    }
    if (kToPixels && sizeof(P) == 4 && call.pixel_form == kRoundedToTf32) {
      SGO_UNROLL
      for (int i = 0; i < kPixels * kChannels; i++)
        turned[i / kChannels][i % kChannels] = round_to_tf32(turned[i / kChannels][i % kChannels]);
    }
    SGO_UNROLL
    for (int i = 0; i < kPixels && kToPixels; i++)
      store(in_pixel(call.result, i), narrow_all<P>(turned[i]));
  }

  if (!call.sums) return;
  SGO_UNROLL
  for (int i = 0; i < kChannels * Mode<kMode>::kSums; i++) {
    const int c = i % kChannels, kind = i / kChannels;
    float sum = own[c].sums[kind];
    SGO_UNROLL
    for (int distance = kChannelLanes; distance < kWarpSize; distance *= 2)
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    if (lane < kChannelLanes && c < real)
      *sum_at(p, image, first_channel + c, kind, stretch * kPassWarps + warp) = sum;
  }
}

}  // namespace sgo
