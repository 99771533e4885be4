// upfirdn2d on the CPU. A thread takes a plane, or a band of one, and streams its rows.
// With channels last, all channels of an image travel together as one wide pixel.
#include "common/rows.h"
#include "upfirdn2d/blur.h"
#include "upfirdn2d/params.h"
#include "upfirdn2d/pixels.h"

namespace sgo::SGO_ISA {
namespace {

constexpr double kCost = 1;  // nanoseconds for each element read or written

bool has_dense_pixels(const Tensor& t) {
  return t.channel_stride == 1 && t.column_stride == t.channels;
}

template <class W>
Status run_by_pixels(const Upfirdn2dCall& call, i32 threads, const Bands& bands) {
  return run_tasks(threads, bands.tasks, [&](Tasks& tasks) {
    Scratch scratch;
    PixelFilter<W> filter(scratch, call);
    if (scratch.has_failed()) return;

    for (i64 task; tasks.take(task);) {
      const W* const in = plane_of<const W>(call.x, bands.plane(task), 0);
      W* const out = plane_of<W>(call.y, bands.plane(task), 0);
      for (i32 row = bands.begin(task), end = bands.end(task); row < end; row++)
        filter.write_row(in, row, out + row * call.y.row_stride);
    }
  });
}

template <class W>
Status run_blur(const Upfirdn2dCall& call, i32 threads, const Bands& bands) {
  return run_tasks(threads, bands.tasks, [&](Tasks& tasks) {
    Scratch scratch;
    const Blur<W> blur(scratch, call);
    if (scratch.has_failed()) return;

    for (i64 task; tasks.take(task);) {
      const i64 image = bands.plane(task) / call.x.channels,
                channel = bands.plane(task) % call.x.channels;
      blur.write_rows(plane_of<const W>(call.x, image, channel),
                      plane_of<W>(call.y, image, channel), bands.begin(task), bands.end(task));
    }
  });
}

template <class T>
Status run(const Upfirdn2dCall& call) {
  using W = Wide<T>;
  const Tensor &x = call.x, &y = call.y;
  const i64 lanes = has_dense_pixels(x) && has_dense_pixels(y) ? x.channels : 1;
  const i64 planes_per_image = x.channels / lanes;
  const double elements = double(elements_of(x)) + elements_of(y);
  const i32 threads = threads_for(call.target, elements * kCost);
  const Bands bands(x.batch * planes_per_image, y.height, threads);
  if (kIsSame<T, W> && !call.filter.is_separable && lanes >= PixelFilter<W>::kLeastChannels)
    return run_by_pixels<W>(call, threads, bands);
  if (kIsSame<T, W> && Blur<W>::serves(call)) return run_blur<W>(call, threads, bands);

  return run_tasks(threads, bands.tasks, [&](Tasks& tasks) {
    Scratch scratch;
    Resampler<W> resampler(scratch, call.filter, W(call.gain), horizontal(call), vertical(call),
                           {x.height, x.width}, y.width, lanes);
    W* const buffer = scratch.take<W>(y.width * lanes);
    if (scratch.has_failed()) return;

    for (i64 task; tasks.take(task);) {
      const i64 image = bands.plane(task) / planes_per_image,
                channel = bands.plane(task) % planes_per_image;
      const T* const in = plane_of<const T>(x, image, channel);
      T* const out = plane_of<T>(y, image, channel);
      const auto read = [&](i32 row, W* into) {
        read_values(into, in + row * x.row_stride, x.width * lanes, lanes > 1 ? 1 : x.column_stride,
                    0);
      };
      resampler.start_plane();
      for (i32 row = bands.begin(task), end = bands.end(task); row < end; row++)
        write_values(out + row * y.row_stride, y.width * lanes, lanes > 1 ? 1 : y.column_stride,
                     buffer, [&](W* into) { resampler.write_row(row, into, read); });
    }
  });
}

}  // namespace

Status upfirdn2d(const Upfirdn2dCall& call) {
  expect_to_fill(call.target, call.y.data, elements_of(call.y));
  return with_type(call.target.dtype, [&](auto type) { return run<decltype(type)>(call); });
}

}  // namespace sgo::SGO_ISA
