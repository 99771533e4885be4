// 1x1 convolutions with at most four channels on one side, as to and from RGB. There is too little
// arithmetic for tensor cores: each kernel reads or writes the wide side once, and that is its
// time.
#pragma once

#include "modulated_conv2d/convolutions.h"
#include "modulated_conv2d/passes.cuh"
#include "modulated_conv2d/weights.h"

namespace sgo {

using Thin = Vector<float, kThinChannels>;

// A thread has four pixels, and every `ways`-th channel of the wide side.
template <class T>
class ThinBlock {
  static constexpr int kPixels = kPixelsPerThread;
  static constexpr int kRounds = 8;  // whose loads are in flight together

 public:
  SGO_INLINE explicit ThinBlock(const ThinParams& params)
      : p(params),
        call(params.call),
        inputs(call.is_transposed ? call.modulation.outputs : call.modulation.inputs),
        outputs(call.is_transposed ? call.modulation.inputs : call.modulation.outputs),
        image(blockIdx.x / p.blocks_per_image),
        ways(kThinThreads / p.pixel_threads),
        way(threadIdx.x / p.pixel_threads),
        pixel((blockIdx.x % p.blocks_per_image * p.pixel_threads + threadIdx.x % p.pixel_threads) *
              kPixels),
        is_busy(pixel < call.pixels),
        weights(&ptx::shared_memory<Thin>()) {
    load_wide(noise, is_busy && call.epilogue.noise, noise_of<float>(call.epilogue, image) + pixel);
    SGO_UNROLL
    for (int i = 0; i < kPixels; i++) noise[i] *= value_or<float>(call.epilogue.noise_gain, 0, 1);
  }

  SGO_INLINE void to_few() {
    modulate(inputs, outputs, call.is_transposed);
    float sums[kThinChannels][kPixels] = {};
    SGO_NO_UNROLL
    for (i32 first = way; first < inputs; first += kRounds * ways) {
      float v[kRounds][kPixels];
      SGO_UNROLL
      for (int round = 0; round < kRounds; round++) read(v[round], first + round * ways);
      SGO_UNROLL
      for (int round = 0; round < kRounds; round++) {
        const Thin w = first + round * ways < inputs ? weights[first + round * ways] : Thin();
        SGO_UNROLL
        for (int i = 0; i < kThinChannels * kPixels; i++)
          sums[i / kPixels][i % kPixels] += w.at[i / kPixels] * v[round][i % kPixels];
      }
    }
    if (ways == 1) {
      SGO_UNROLL
      for (int output = 0; output < kThinChannels; output++) write(output, sums[output]);
      return;
    }
    __syncthreads();  // the ways' sums take the place of the weights
    float* const shared = &ptx::shared_memory<float>();
    SGO_UNROLL
    for (int output = 0; output < kThinChannels; output++)
      write_shared<kPixels>(shared + (output * kThinThreads + threadIdx.x) * kPixels, sums[output]);
    __syncthreads();
    for (i32 output = way; output < outputs; output += ways) {
      float total[kPixels] = {}, part[kPixels];
      for (i32 thread = threadIdx.x % p.pixel_threads; thread < kThinThreads;
           thread += p.pixel_threads) {
        read_shared<kPixels>(part, shared + (output * kThinThreads + thread) * kPixels);
        SGO_UNROLL
        for (int i = 0; i < kPixels; i++) total[i] += part[i];
      }
      write(output, total);
    }
  }

  SGO_INLINE void from_few() {
    float v[kThinChannels][kPixels];
    SGO_UNROLL
    for (int input = 0; input < kThinChannels; input++) read(v[input], input);
    modulate(outputs, inputs, !call.is_transposed);
    SGO_UNROLL_BY(4)
    for (i32 output = way; output < outputs; output += ways) {
      const Thin w = weights[output];
      float sums[kPixels] = {};
      SGO_UNROLL
      for (int i = 0; i < kThinChannels * kPixels; i++)
        sums[i % kPixels] += w.at[i / kPixels] * v[i / kPixels][i % kPixels];
      write(output, sums);
    }
  }

 private:
  // Puts this image's weights into shared memory, a vector for each channel of the wide side.
  SGO_INLINE void modulate(i32 wide, i32 thin, bool are_weight_outputs_wide) {
    const Modulator<float> modulator{call.modulation};
    for (i32 i = threadIdx.x; i < wide * kThinChannels; i += kThinThreads) {
      const i32 far = i / kThinChannels, near = i % kThinChannels;
      const i32 output = are_weight_outputs_wide ? far : near,
                input = are_weight_outputs_wide ? near : far;
      weights[far].at[near] =
          near >= thin ? 0
                       : modulator.row(output)[input] * float(call.modulation.weight_gain) *
                             (modulator.style(image, input) * modulator.gain(image, input));
    }
    __syncthreads();
  }

  SGO_INLINE void read(float (&values)[kPixels], i32 channel) const {
    load_wide(
        values, is_busy && channel < inputs,
        reinterpret_cast<const T*>(call.x) + (i64(image) * inputs + channel) * call.pixels + pixel);
  }

  SGO_INLINE void write(i32 channel, float (&values)[kPixels]) const {
    if (!is_busy || channel >= outputs) return;
    const float bias = value_or<float>(call.epilogue.bias, channel, 0);
    SGO_UNROLL
    for (int i = 0; i < kPixels; i++)
      values[i] = p.activation.forward(kLrelu, values[i] + (noise[i] + bias));
    T* const to =
        reinterpret_cast<T*>(call.y) + (i64(image) * outputs + channel) * call.pixels + pixel;
    store(reinterpret_cast<Vector<T, kPixels>*>(to), narrow_all<T>(values));
  }

  const ThinParams& p;
  const ThinConvolutionCall& call;
  const i32 inputs, outputs, image, ways, way, pixel;
  const bool is_busy;
  Thin* const weights;
  float noise[kPixels];
};

// A warp takes one part of the pixels, for the thin side and a few channels of the wide one.
template <class T>
SGO_INLINE void thin_weight_gradient(const WeightGradientParams& p) {
  constexpr int kPixels = kPixelsPerThread, kWide = kThinGradientChannels;
  const ConvolutionSizes& sizes = p.call.sizes;
  const bool is_x_wide = sizes.outputs <= kThinChannels;
  const i32 wide = is_x_wide ? sizes.inputs : sizes.outputs,
            thin = is_x_wide ? sizes.outputs : sizes.inputs;
  const i32 pixels = sizes.height * sizes.width, lane = threadIdx.x % kWarpSize;
  u64 image = thread_index(kPassThreads) / kWarpSize;
  const i32 first = i32(peel(image, divide_up(wide, kWide))) * kWide,
            part = i32(peel(image, p.parts));
  if (image >= u64(sizes.images)) return;
  const T* const wide_planes = reinterpret_cast<const T*>(is_x_wide ? p.call.x : p.call.dy) +
                               (image * wide + first) * pixels;
  const T* const thin_planes =
      reinterpret_cast<const T*>(is_x_wide ? p.call.dy : p.call.x) + image * thin * pixels;

  float sums[kWide][kThinChannels] = {};
  SGO_NO_UNROLL
  for (i32 pixel = part * p.span + lane * kPixels; pixel < min((part + 1) * p.span, pixels);
       pixel += kWarpSize * kPixels) {
    float a[kWide][kPixels], b[kThinChannels][kPixels];
    SGO_UNROLL
    for (int c = 0; c < kWide; c++)
      load_wide(a[c], first + c < wide, wide_planes + i64(c) * pixels + pixel);
    SGO_UNROLL
    for (int c = 0; c < kThinChannels; c++)
      load_wide(b[c], c < thin, thin_planes + i64(c) * pixels + pixel);
    SGO_UNROLL
    for (int k = 0; k < kWide * kThinChannels; k++) {
      SGO_UNROLL
      for (int i = 0; i < kPixels; i++)
        sums[k / kThinChannels][k % kThinChannels] +=
            a[k / kThinChannels][i] * b[k % kThinChannels][i];
    }
  }
  float own = 0;  // lane k writes sum k
  SGO_UNROLL
  for (int k = 0; k < kWide * kThinChannels; k++) {
    const float sum = warp_sum(sums[k / kThinChannels][k % kThinChannels]);
    if (lane == k) own = sum;
  }
  const i32 far = first + lane / kThinChannels, near = lane % kThinChannels;
  float* const matrix =
      reinterpret_cast<float*>(p.call.parts) + (image * p.parts + part) * wide * thin;
  if (far < wide && near < thin) matrix[is_x_wide ? near * wide + far : far * thin + near] = own;
}

}  // namespace sgo
