// filtered_lrelu for any parameters whose tile fits into shared memory, and for 1x1 filters.
//
// The general kernel takes its tile through each step in turn, between two buffers.
#pragma once

#include "filtered_lrelu/tile.cuh"

namespace sgo {

// A rectangle of some step's image, in shared memory.
template <class W>
struct Patch {
  W* data;
  i32 left, top, width, height;

  SGO_INLINE W& at(i32 column, i32 row) const { return data[(row - top) * width + column - left]; }

  // Shares the places out among the block's threads, and waits for them all.
  template <class Visit>
  SGO_INLINE void for_each(Visit visit) const {
    SGO_NO_UNROLL
    for (i32 i = threadIdx.x; i < width * height; i += kLreluThreads)
      visit(left + i % width, top + i / width, data[i]);
    __syncthreads();
  }
};

template <class W>
__noinline__ void pass(Patch<W> from, Patch<W> to, Filter filter, Axis along_x, Axis along_y,
                       W gain) {
  to.for_each([&](i32 column, i32 row, W& result) {
    const i32 left = along_x.first_input(column), right = along_x.last_input(column);
    W sum = 0;
    SGO_NO_UNROLL
    for (i32 y = along_y.first_input(row), bottom = along_y.last_input(row); y <= bottom; y++) {
      const i32 taps_before = along_y.tap_for(row, y) * along_x.taps;
      SGO_NO_UNROLL
      for (i32 x = left; x <= right; x++)
        sum +=
            tap<W>(filter, taps_before + along_x.tap_for(column, x), along_x.taps * along_y.taps) *
            from.at(x, y);
    }
    result = sum * gain;
  });
}

// Resamples `from` into the rectangle `to`, whose data is the other buffer. Returns the result.
template <class W>
SGO_INLINE Patch<W> resample(Patch<W> from, Patch<W> to, const Filter& filter, Axis along_x,
                             Axis along_y, W gain) {
  if (filter.is_separable) {
    const Axis identity{1, 1, 0, 1};
    const Patch<W> middle{to.data, to.left, from.top, to.width, from.height};
    pass<W>(from, middle, filter, along_x, identity, 1);
    to.data = from.data, from = middle, along_x = identity;
  }
  pass(from, to, filter, along_x, along_y, gain);
  return to;
}

template <class T>
SGO_INLINE void general(const FilteredLreluParams& p) {
  using W = Wide<T>;
  const FilteredLreluCall& call = p.call;
  const Tensor &x = call.x, &y = call.y;
  const Filter &up = call.up_filter, &down = call.down_filter;
  const Tile tile(p, blockIdx.x);
  const Axis up_x = upsampling(call, call.pad_x, up.width),
             up_y = upsampling(call, call.pad_y, up.height);
  const GeneralExtent across(call, tile.width, up.width, down.width, true);
  const GeneralExtent along(call, tile.height, up.height, down.height, false);
  W* const first = &ptx::shared_memory<W>();
  W* const second = first + p.buffer_size;

  const Patch<W> input{first, up_x.first_input(tile.sample_left), up_y.first_input(tile.sample_top),
                       i32(across.inputs), i32(along.inputs)};
  const W bias = tile.bias<T>(call);
  input.for_each([&](i32 column, i32 row, W& value) {
    value = 0;
    if (is_inside(column, x.width) && is_inside(row, x.height))
      value = widen(load(tile.plane<const T>(x) + row * x.row_stride + column * x.column_stride)) +
              bias;
  });

  const Patch<W> samples = resample<W>(
      input, {second, tile.sample_left, tile.sample_top, i32(across.samples), i32(along.samples)},
      up, up_x, up_y, kIsSame<W, float> ? W(p.gain_before) : W(gain_before(call)));

  const Leaky<W> leaky = leaky_of<W>(p);
  const Signs signs(call, tile.image, tile.channel);
  if (call.sign_mode == kWriteSigns) {
    samples.for_each([&](i32 column, i32 row, const W& value) {
      if (column % kSamplesPerWord || column >= tile.owned_right || row >= tile.owned_bottom)
        return;
      u32 word = 0;
      SGO_NO_UNROLL
      for (int i = 0; i < kSamplesPerWord; i++) word |= leaky.code((&value)[i]) << 2 * i;
      signs.at(column / kSamplesPerWord, row) = word;
    });
  }
  samples.for_each([&](i32 column, i32 row, W& value) {
    value = call.sign_mode == kReadSigns
                ? leaky.derivative_times(value, signs.from(column + call.sign_x, row + call.sign_y))
                : leaky.apply(value);
  });

  const Patch<W> output = resample<W>(
      samples,
      {samples.data == first ? second : first, tile.left, tile.top, tile.width, tile.height}, down,
      downsampling(call, down.width), downsampling(call, down.height), gain_after(call));
  output.for_each([&](i32 column, i32 row, W value) {
    tile.plane<T>(y)[row * y.row_stride + column * y.column_stride] = narrow<T>(value);
  });
}

// No resampling and single taps, as in StyleGAN3's last layer. A warp takes 32 columns of some
// rows.
template <class T>
SGO_INLINE void pointwise(const FilteredLreluParams& p) {
  constexpr int kRows = kPointwiseHeight / (kLreluThreads / kWarpSize);
  const FilteredLreluCall& call = p.call;
  const Tensor &x = call.x, &y = call.y;
  const Tile tile(p, blockIdx.x);
  const i32 column = tile.left + threadIdx.x % kWarpSize,
            top = tile.top + threadIdx.x / kWarpSize * kRows;
  const i32 in_column = column - call.pad_x, in_top = top - call.pad_y;

  float values[kRows];
  load_column(values, tile.cursor<const T>(x, in_column, in_top), in_top,
              is_inside(in_column, x.width) ? x.height : 0, tile.bias<T>(call));
  const float before = tap<float>(call.up_filter, 0, 1) * p.gain_before;
  const float after = tap<float>(call.down_filter, 0, 1) * gain_after(call);
  const Leaky<float> leaky = leaky_of<float>(p);
  const Signs signs(call, tile.image, tile.channel);
  const Cursor<T> out = tile.cursor<T>(y, column, top);

  SGO_UNROLL
  for (int i = 0; i < kRows; i++) values[i] *= before;
  if (call.sign_mode == kReadSigns) {
    SGO_UNROLL
    for (int i = 0; i < kRows; i++) {
      const SignReader reader(signs, column + call.sign_x, top + i + call.sign_y);
      values[i] = leaky.derivative_times(values[i], reader.codes(reader.word(0), 0));
    }
  } else {
    if (call.sign_mode == kWriteSigns) {
      u32* const words = &signs.at(column / kSamplesPerWord, top);
      const i32 height = column < y.width && column % kSamplesPerWord == 0 ? y.height : 0;
      SGO_UNROLL
      for (int i = 0; i < kRows; i++) {
        u32 word = leaky.code(values[i]) << column % kSamplesPerWord * 2;
        SGO_UNROLL
        for (int distance = 1; distance < kSamplesPerWord; distance *= 2)
          word |= __shfl_xor_sync(kAllLanes, word, distance);
        store_if(top + i < height, words + i, word);
      }
    }
    SGO_UNROLL
    for (int i = 0; i < kRows; i++) values[i] = leaky.apply(values[i]);
  }
  SGO_UNROLL
  for (int i = 0; i < kRows; i++)
    store_if(column < y.width && top + i < y.height, out.down(i).address,
             narrow<T>(values[i] * after));
}

}  // namespace sgo
