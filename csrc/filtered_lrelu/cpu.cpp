// filtered_lrelu on the CPU. A thread takes a plane, or a band of one. Each output row pulls the
// rows that it needs through the chain, so the upsampled image exists only as a few rows in cache.
#include "common/rows.h"
#include "filtered_lrelu/params.h"

namespace sgo::SGO_ISA {
namespace {

constexpr double kCost = 1.5;  // nanoseconds a sample

// Calls visit(first, count) for each word's samples; for whole words, count is a constant.
template <class Visit>
SGO_INLINE void for_words(i32 width, Visit visit) {
  i32 first = 0;
  for (; first + kSamplesPerWord <= width; first += kSamplesPerWord) visit(first, kSamplesPerWord);
  if (first < width) visit(first, width - first);
}

template <class W>
void activate(const FilteredLreluCall& call, const Signs signs, bool is_owned, i32 row,
              W* __restrict samples, i32 width) {
  const Leaky<W> leaky{W(call.slope), W(call.clamp)};
  if (call.sign_mode == kReadSigns) {
    for_words(width, [&](i32 first, i32 count) __attribute__((always_inline)) {
      const u32 word = signs.from(first + call.sign_x, row + call.sign_y);
      _Pragma("nounroll") for (i32 i = 0; i < count; i++) samples[first + i] =
          leaky.derivative_times(samples[first + i], word >> 2 * i);
    });
    return;
  }
  if (call.sign_mode == kWriteSigns && is_owned) {
    for_words(width, [&](i32 first, i32 count) __attribute__((always_inline)) {
      u32 word = 0;
      _Pragma("nounroll") for (i32 i = 0; i < count; i++) word |= leaky.code(samples[first + i])
                                                                  << 2 * i;
      signs.at(first / kSamplesPerWord, row) = word;
    });
  }
  for (i32 i = 0; i < width; i++) samples[i] = leaky.apply(samples[i]);
}

template <class T>
Status run(const FilteredLreluCall& call) {
  using W = Wide<T>;
  const Tensor &x = call.x, &y = call.y;
  const Filter &up_filter = call.up_filter, &down_filter = call.down_filter;
  const Extent samples{i32(y.height - 1) * call.down + down_filter.height,
                       i32(y.width - 1) * call.down + down_filter.width};
  const i64 planes = x.batch * x.channels;
  const i32 threads = threads_for(call.target, kCost * planes * samples.height * samples.width);
  const Bands bands(planes, y.height, threads);

  return run_tasks(threads, bands.tasks, [&](Tasks& tasks) {
    Scratch scratch;
    Resampler<W> up(
        scratch, up_filter, W(gain_before(call)), upsampling(call, call.pad_x, up_filter.width),
        upsampling(call, call.pad_y, up_filter.height), {x.height, x.width}, samples.width, 1);
    Resampler<W> down(scratch, down_filter, gain_after(call), downsampling(call, down_filter.width),
                      downsampling(call, down_filter.height), samples, y.width, 1);
    W* const buffer = scratch.take<W>(y.width);
    if (scratch.has_failed()) return;

    for (i64 task; tasks.take(task);) {
      const i64 image = bands.plane(task) / x.channels, channel = bands.plane(task) % x.channels;
      const i32 begin = bands.begin(task), end = bands.end(task);
      const T* const in = plane_of<const T>(x, image, channel);
      T* const out = plane_of<T>(y, image, channel);
      const W bias = !call.bias          ? 0
                     : call.bias_is_wide ? reinterpret_cast<const W*>(call.bias)[channel]
                                         : widen(reinterpret_cast<const T*>(call.bias)[channel]);

      // Bands overlap in samples, but each row of the signs has one writer.
      const Signs signs(call, image, channel);
      const i32 owned_end = end == y.height ? samples.height : end * call.down;
      if (call.sign_mode == kWriteSigns && down_filter.height < call.down)  // rows get skipped
        for (i32 word = 0; word < signs.words; word++)
          for (i32 row = begin * call.down; row < owned_end; row++) signs.at(word, row) = 0;

      const auto read = [&](i32 row, W* into) {
        read_values(into, in + row * x.row_stride, x.width, x.column_stride, bias);
      };
      const auto upsample = [&](i32 row, W* into) {
        up.write_row(row, into, read);
        activate(call, signs, row < owned_end, row, into, samples.width);
      };
      up.start_plane();
      down.start_plane();
      for (i32 row = begin; row < end; row++)
        write_values(out + row * y.row_stride, y.width, y.column_stride, buffer,
                     [&](W* into) { down.write_row(row, into, upsample); });
    }
  });
}

}  // namespace

Status filtered_lrelu(const FilteredLreluCall& call) {
  expect_to_fill(call.target, call.y.data, elements_of(call.y));
  return with_type(call.target.dtype, [&](auto type) { return run<decltype(type)>(call); });
}

}  // namespace sgo::SGO_ISA
