// Picks the kernel and the grid for an upfirdn2d call.
#include "driver/launch.h"

#include "common/host.h"
#include "common/status.h"
#include "upfirdn2d/params.h"

namespace sgo {
namespace {

// The general kernel takes a separable filter as a full one up to this many products an output.
constexpr i64 kMaxProductsInOnePass = 25;
// The separable kernels read single columns, which wastes most of a cache line beyond this stride.
constexpr i64 kMaxSeparableColumnStride = 4;
constexpr i64 kMaxWindowThreads = 0x7fffffff;

bool has_tuned_factors(const Upfirdn2dCall& call) {
  return call.target.dtype != kFloat64 && call.up_x == call.up_y && call.down_x == call.down_y && call.up_x + call.down_x <= 3;
}

bool holds_channel_vectors(const Tensor& t, i64 lanes, i64 element_size) {
  return t.channel_stride == 1 && t.data % (lanes * element_size) == 0 &&
         (t.channels | t.batch_stride | t.row_stride | t.column_stride) % lanes == 0;
}

// Whether an aligned word that holds one of the tensor's elements lies wholly inside its storage.
bool ends_on_words(const Tensor& t) {
  const i64 last = (t.batch - 1) * t.batch_stride + (t.channels - 1) * t.channel_stride + (t.height - 1) * t.row_stride + t.width - 1;
  return t.data % 4 == 0 && last % 2 == 1;
}

Access access_for(const Upfirdn2dCall& call) {
  const i64 size = size_of(call.target.dtype), lanes = window_for(kInterleaved, 1, 1).channels;
  if (holds_channel_vectors(call.x, lanes, size) && holds_channel_vectors(call.y, lanes, size)) return kInterleaved;
  if (call.x.column_stride != 1 || call.y.column_stride != 1) return kStrided;
  return size == 4 ? kPlanar : ends_on_words(call.x) ? kPacked : kStrided;
}

// Returns how many tiles there are in all.
i64 tile(Upfirdn2dParams& p, i32 columns, i32 rows) {
  const Tensor& y = p.call.y;
  p.origin_x = -modulo(p.call.pad_x, p.call.up_x);
  p.origin_y = -modulo(p.call.pad_y, p.call.up_y);
  p.tiles_x = divide_up(i32(y.width) - p.origin_x, columns);
  p.tiles_y = divide_up(i32(y.height) - p.origin_y, rows);
  return y.batch * y.channels * p.tiles_y * p.tiles_x;
}

Status launch_threads(Upfirdn2dParams& p, const char* stem, i64 threads) {
  p.threads = threads;
  return launch(p.call.target, {kUpfirdn2d, stem}, {divide_up<i64>(threads, kUpfirdn2dThreads), kUpfirdn2dThreads}, &p);
}

template <class Tile> Status launch_separable(Upfirdn2dParams& p, const char* stem) {
  const Grid grid{tile(p, Tile::kColumns, Tile::kRows), kUpfirdn2dThreads, Tile::kSharedBytes};
  return launch(p.call.target, {kUpfirdn2d, stem}, grid, &p);
}

Status launch_upfirdn2d(const Upfirdn2dCall& call) {
  const Filter& f = call.filter;
  const Tensor& y = call.y;
  Upfirdn2dParams p{call, float(call.gain), 0, 0, 0, 0, is_channels_last(y), 0};

  if (has_tuned_factors(call) && f.height == kWindowTaps && f.width == kWindowTaps) {
#define SGO_STEMS(name) {"upfirdn2d_" name "_blur", "upfirdn2d_" name "_up", "upfirdn2d_" name "_down"}
    static const char* const kStems[][3] = {SGO_STEMS("strided"), SGO_STEMS("planar"), SGO_STEMS("packed"), SGO_STEMS("interleaved")};
    const Access access = access_for(call);
    const Window window = window_for(access, call.up_x, call.down_x);
    const i64 threads = tile(p, window.columns, window.rows) / window.channels;
    if (threads <= kMaxWindowThreads)
      return launch_threads(p, kStems[access][call.up_x > 1 ? 1 : call.down_x > 1 ? 2 : 0], threads);
  }
  if (f.is_separable) {
    if (has_tuned_factors(call) && f.width == kSeparableTaps && max(call.x.column_stride, y.column_stride) <= kMaxSeparableColumnStride) {
      if (call.up_x > 1) return launch_separable<SeparableTile<2, 1>>(p, "upfirdn2d_separable_up");
      if (call.down_x > 1) return launch_separable<SeparableTile<1, 2>>(p, "upfirdn2d_separable_down");
    }
    if (i64(divide_up(f.width, call.up_x)) * divide_up(f.height, call.up_y) > kMaxProductsInOnePass) return kDeclined;
  }
  return launch_threads(p, "upfirdn2d_general", y.batch * y.channels * y.height * y.width);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

Status sgo_upfirdn2d(const Upfirdn2dCall* call) {
  if (check_layout(*call) != kOk) return kFailed;
  if (is_empty(call->y)) return kOk;
  return call->target.device < 0 ? SGO_CPU_KERNEL(upfirdn2d)(*call) : launch_upfirdn2d(*call);
}
