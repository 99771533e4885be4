// A generator's first layers in one kernel, in float32. They have so little arithmetic that the
// host takes longer to launch the five or seven steps of the way with shared weights.
//
// A block makes kSmallOutputs channels of a few images. It multiplies each pixel by each tap: a
// lane has four pixels, and a warp one channel and a share of the inputs. The products then go to
// their places, as in a transposed convolution, and through the filter.
#pragma once

#include "modulated_conv2d/convolutions.h"
#include "modulated_conv2d/passes.cuh"
#include "modulated_conv2d/team.cuh"

namespace sgo {

class SmallConvolution {
  using Team = Block<float>;
  static constexpr int kPixels = kPixelsPerThread, kShares = Team::groups / kSmallOutputs;
  static constexpr int kImages = 2;  // that a thread finishes together
  using Products = float[kTaps][kPixels];

 public:
  SGO_INLINE explicit SmallConvolution(const SmallConvolutionParams& params)
      : p(params),
        call(params.call),
        m(call.modulation),
        shared(ptx::shared_memory<SmallShared>()),
        pixels(call.height * call.width),
        first_output(blockIdx.x % p.output_blocks * kSmallOutputs),
        first_image(blockIdx.x / p.output_blocks * (kSmallPixels / pixels)),
        images(min(m.images - first_image, kSmallPixels / pixels)),
        outputs(min(m.outputs - first_output, kSmallOutputs)) {}

  SGO_INLINE void run() {
    demodulate();
    Products products = {};
    SGO_NO_UNROLL
    for (i32 first = 0; first < m.inputs; first += kSmallChunk) multiply(products, first);
    for (i32 turn = 0; turn < kShares; turn++) {
      team.wait();
      if (share == turn) add_to_shared(products);
    }
    team.wait();
    const i32 places = call.result_height * call.result_width;
    for (i32 i = team.rank; i < places * divide_up(images, kImages); i += team.size)
      finish(i % places, i / places * kImages);
  }

 private:
  SGO_INLINE void demodulate() {
    for (i32 output = 0; output < outputs; output++) {
      const Demodulation<float> demodulation(team, m, first_output + output, shared.squares);
      for (i32 image = team.group; image < images; image += team.groups) {
        const float coefficient = demodulation.for_image(team, first_image + image).coefficient;
        if (team.lane == 0) shared.coefficients[output][image] = coefficient;
      }
      team.wait();
    }
  }

  SGO_INLINE void multiply(Products& products, i32 first) {
    const Modulator<float> modulator{m};
    const i32 count = min(m.inputs - first, kSmallChunk);
    team.wait();
    SGO_NO_UNROLL
    for (i32 output = 0; output < kSmallOutputs; output++) {
      const float* const taps = modulator.row(first_output + output) + (first + team.rank) * kTaps;
      SGO_UNROLL
      for (int tap = 0; tap < kTaps; tap++)
        shared.weights[output][team.rank][tap] =
            load_if(output < outputs && team.rank < count, taps + tap);
    }
    team.wait();
    if (team.lane * kPixels >= images * pixels) return;
    const i32 image = first_image + team.lane * kPixels / pixels;
    const float* const x = reinterpret_cast<const float*>(call.x) + i64(image) * m.inputs * pixels +
                           team.lane * kPixels % pixels;
    SGO_UNROLL_BY(4)
    for (i32 i = share; i < count; i += kShares) {
      const i32 input = first + i;
      const float scale = modulator.given_style(image, input) * modulator.gain(image, input);
      float v[kPixels], weights[kSmallWeightPitch];
      load_wide(v, true, x + input * pixels);
      read_shared<4>(weights, shared.weights[own_output][i]);
      SGO_UNROLL
      for (int k = 0; k < kTaps * kPixels; k++)
        products[k / kPixels][k % kPixels] += weights[k / kPixels] * (v[k % kPixels] * scale);
    }
  }

  SGO_INLINE void add_to_shared(Products& products) {
    SGO_UNROLL
    for (int tap = 0; tap < kTaps; tap++) {
      float* const at = shared.products[own_output][tap] + team.lane * kPixels;
      float earlier[kPixels] = {};
      if (share > 0) read_shared<kPixels>(earlier, at);
      SGO_UNROLL
      for (int i = 0; i < kPixels; i++) products[tap][i] += earlier[i];
      write_shared<kPixels>(at, products[tap]);
    }
  }

  // Along an axis, sample up * i + j has pixel i times tap j. This calls visit(i, j, k) for those
  // that the filter's tap k meets, if its first lies on the sample `start`.
  template <class Visit>
  SGO_INLINE void for_samples(i32 start, i32 taps, i32 size, Visit visit) const {
    SGO_NO_UNROLL
    for (i32 j = 0; j < 3; j++) {
      const i32 shift = call.up - 1, end = min((start + taps - j + shift) >> shift, size);
      SGO_NO_UNROLL
      for (i32 i = max((start - j + shift) >> shift, 0); i < end; i++)
        visit(i, j, call.up * i + j - start);
    }
  }

  // One place of the result, for all of the block's channels and some of its images.
  SGO_INLINE void finish(i32 place, i32 first) const {
    const i32 top = place / call.result_width - call.pad_y,
              left = place % call.result_width - call.pad_x;
    float sums[kImages][kSmallOutputs] = {};
    for_samples(top, call.filter.height, call.height, [&](i32 y, i32 down, i32 row) {
      for_samples(left, call.filter.width, call.width, [&](i32 x, i32 across, i32 column) {
        const i32 tap = call.reverses_taps ? kTaps - 1 - 3 * down - across : 3 * down + across;
        const float factor = tap_at<float>(call.filter, row, column);
        SGO_UNROLL
        for (int i = 0; i < kImages * kSmallOutputs; i++)
          sums[i % kImages][i / kImages] +=
              factor *
              shared.products[i / kImages][tap]
                             [min(first + i % kImages, images - 1) * pixels + y * call.width + x];
      });
    });
    SGO_UNROLL
    for (int i = 0; i < kImages * kSmallOutputs; i++) {
      const i32 image = first + i % kImages, output = i / kImages;
      if (image < images && output < outputs)
        store(first_image + image, first_output + output, place,
              sums[i % kImages][output] * (call.up * call.up * shared.coefficients[output][image]));
    }
  }

  SGO_INLINE void store(i32 image, i32 output, i32 place, float bare) const {
    const Epilogue& epilogue = call.epilogue;
    const float noise =
        value_or<float>(epilogue.noise, image * epilogue.noise_image_stride + place, 0);
    const float offset = noise * value_or<float>(epilogue.noise_gain, 0, 1) +
                         value_or<float>(epilogue.bias, output, 0);
    const i64 index =
        (i64(image) * m.outputs + output) * call.result_height * call.result_width + place;
    reinterpret_cast<float*>(call.y)[index] = p.activation.forward(kLrelu, bare + offset);
    if (call.bare_result) reinterpret_cast<float*>(call.bare_result)[index] = bare;
  }

  const SmallConvolutionParams& p;
  const SmallConvolutionCall& call;
  const Modulation& m;
  SmallShared& shared;
  Team team;
  const i32 own_output = team.group % kSmallOutputs, share = team.group / kSmallOutputs;
  const i32 pixels, first_output, first_image, images, outputs;
};

}  // namespace sgo
