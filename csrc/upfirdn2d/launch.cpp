// Picks the kernel and the grid for an upfirdn2d call.
#include "driver/launch.h"

#include "common/entry.h"
#include "common/host.h"
#include "upfirdn2d/params.h"

namespace sgo {
namespace {

// The general kernel takes a separable filter as a full one up to this many products an output.
constexpr i64 kMaxProductsInOnePass = 25;
// The separable kernels read single columns, which wastes most of a cache line beyond this stride.
constexpr i64 kMaxSeparableColumnStride = 4;
// The 4x4 kernels give a thread fewer rows rather than have fewer threads than this.
constexpr i64 kMinThreadsPerMultiprocessor = 2048;
constexpr i32 kSectorBytes = 32;
// A staging block grows, up to this many threads, until this share of its lanes has work.
constexpr i32 kPreferredStagingThreads = 288;
constexpr double kGoodUse = 0.8;

bool suits_tuned_kernels(const Upfirdn2dCall& call) {
  return call.target.dtype != kFloat64 && call.up_x == call.up_y && call.down_x == call.down_y &&
         call.up_x + call.down_x <= 3 && has_short_strides(call.x) && has_short_strides(call.y);
}

bool holds_channel_vectors(const Tensor& t, i64 lanes, i64 element_size) {
  return t.channel_stride == 1 && t.data % (lanes * element_size) == 0 &&
         (t.channels | t.batch_stride | t.row_stride | t.column_stride) % lanes == 0;
}

// Whether an aligned word that holds one of the tensor's elements lies wholly inside its storage.
bool ends_on_words(const Tensor& t) {
  const i64 last = (t.batch - 1) * t.batch_stride + (t.channels - 1) * t.channel_stride +
                   (t.height - 1) * t.row_stride + t.width - 1;
  return t.data % 4 == 0 && last % 2 == 1;
}

i32 threads_across(const Upfirdn2dCall& call, Access access) {
  return divide_up(call.y.width + modulo(call.pad_x, call.up_x),
                   window_for(access, call.up_x, call.down_x).columns);
}

// See staging.cuh. Downsampling writes too little to gain by it, and so does float32.
bool needs_staging(const Upfirdn2dCall& call) {
  const Tensor& y = call.y;
  const i64 plane = i64(y.height) * y.width;
  const bool is_contiguous =
      y.row_stride == y.width && y.channel_stride == plane && y.batch_stride == y.channels * plane;
  return is_contiguous && y.width * size_of(call.target.dtype) % kSectorBytes != 0 &&
         call.down_x == 1 && threads_across(call, kStaged) <= kMaxStagingThreads;
}

Access access_for(const Upfirdn2dCall& call) {
  const i64 size = size_of(call.target.dtype), lanes = window_for(kInterleaved, 1, 1).channels;
  if (holds_channel_vectors(call.x, lanes, size) && holds_channel_vectors(call.y, lanes, size))
    return kInterleaved;
  if (call.x.column_stride != 1 || call.y.column_stride != 1) return kStrided;
  if (size == 4) return kPlanar;
  return !ends_on_words(call.x) ? kStrided : needs_staging(call) ? kStaged : kPacked;
}

void tile(Upfirdn2dParams& p, i32 columns, i32 rows, i32 channels) {
  const Tensor& y = p.call.y;
  p.origin_x = -modulo(p.call.pad_x, p.call.up_x);
  p.origin_y = -modulo(p.call.pad_y, p.call.up_y);
  p.tile_height = rows;
  p.tiling = make_tiling(y, y.channels / channels, divide_up(y.height - p.origin_y, rows),
                         divide_up(y.width - p.origin_x, columns));
}

// Output rows to a thread: what whole batches give, and evenly spread over the height.
i32 window_rows(const Upfirdn2dCall& call, const Window& window, i32 limit) {
  const Tensor& y = call.y;
  const i32 up = call.up_y, open = open_rows(call.down_y),
            per_batch = window.batch * up / call.down_y;
  const i64 strips = y.batch * y.channels / window.channels * divide_up(y.width, window.columns);
  const i64 affordable =
      strips * y.height / (facts_of(call.target).multiprocessors * kMinThreadsPerMultiprocessor);
  const i64 batches =
      min<i64>(divide_up<i64>(max<i64>(affordable, up) + open, per_batch), window.max_batches);
  const i32 most = min(i32(batches * per_batch - open), limit) / up * up;
  return round_up(divide_up(y.height, divide_up(y.height, most)), up);
}

// How many whole rows of threads a staging block takes, for the fewest idle lanes.
i32 staged_rows(i32 across) {
  const auto use = [&](i32 rows) {
    return double(rows * across) / round_up(rows * across, kWarpSize);
  };
  i32 best = max(1, kUpfirdn2dThreads / across);
  for (i32 rows = best + 1; rows * across <= kPreferredStagingThreads && use(best) < kGoodUse;
       rows++)
    if (use(rows) > use(best)) best = rows;
  return best;
}

// Declines what has too many tiles.
Status launch_window(Upfirdn2dParams& p) {
#define SGO_STEMS(name) \
  {"upfirdn2d_" name "_blur", "upfirdn2d_" name "_up", "upfirdn2d_" name "_down"}
  static const char* const kStems[][3] = {SGO_STEMS("strided"), SGO_STEMS("planar"),
                                          SGO_STEMS("packed"), SGO_STEMS("staged"),
                                          SGO_STEMS("interleaved")};
  const Upfirdn2dCall& call = p.call;
  const Access access = access_for(call);
  const Window window = window_for(access, call.up_x, call.down_x);
  const i32 size = size_of(call.target.dtype), across = threads_across(call, access);

  const bool is_staged = access == kStaged;
  const i32 tiles = is_staged ? staged_rows(across) : 0, row_bytes = tiles * call.y.width * size;
  const i32 limit =
      is_staged ? (kPortableSharedBytes - kStagingVectorBytes) / row_bytes : kMaxTiles;
  tile(p, window.columns, window_rows(call, window, limit), window.channels);
  if (p.tiling.count > kMaxTiles) return kDeclined;
  p.busy_threads = is_staged ? tiles * across : kUpfirdn2dThreads;
  const Grid grid{divide_up<i64>(p.tiling.count, p.busy_threads),
                  round_up<i32>(p.busy_threads, kWarpSize),
                  is_staged ? p.tile_height * row_bytes + kStagingVectorBytes : 0};
  if (call.addend)
    return access == kPlanar && call.up_x > 1
               ? launch(call.target, {"upfirdn2d_planar_up_and_add"}, grid, &p)
               : kDeclined;
  const i32 kind = call.up_x > 1 ? 1 : call.down_x > 1 ? 2 : 0;
  return launch(call.target, {kStems[access][kind]}, grid, &p);
}

template <class Tile>
Status launch_separable(Upfirdn2dParams& p, const char* stem) {
  tile(p, Tile::kColumns, Tile::kRows, 1);
  return launch(p.call.target, {stem}, {p.tiling.count, kUpfirdn2dThreads, Tile::kSharedBytes}, &p);
}

Status launch_upfirdn2d(const Upfirdn2dCall& call) {
  const Filter& f = call.filter;
  const Tensor& y = call.y;
  Upfirdn2dParams p{call, float(call.gain), 0, 0, 0, {}, 0};

  if (suits_tuned_kernels(call) && f.height == kWindowTaps && f.width == kWindowTaps) {
    const Status status = launch_window(p);
    if (status != kDeclined) return status;
  }
  if (call.addend) return kDeclined;
  if (f.is_separable) {
    if (suits_tuned_kernels(call) && f.width == kSeparableTaps &&
        max(call.x.column_stride, y.column_stride) <= kMaxSeparableColumnStride) {
      if (call.up_x > 1) return launch_separable<SeparableTile<2, 1>>(p, "upfirdn2d_separable_up");
      if (call.down_x > 1)
        return launch_separable<SeparableTile<1, 2>>(p, "upfirdn2d_separable_down");
    }
    if (i64(divide_up(f.width, call.up_x)) * divide_up(f.height, call.up_y) > kMaxProductsInOnePass)
      return kDeclined;
  }
  const i64 blocks = divide_up<i64>(y.batch * y.channels * y.height * y.width, kUpfirdn2dThreads);
  return launch(call.target, {"upfirdn2d_general"}, {blocks, kUpfirdn2dThreads}, &p);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_ENTRY(upfirdn2d, Upfirdn2dCall) {
  if (is_empty(call.y)) return kOk;
  if (call.target.image) return launch_upfirdn2d(call);
  return call.addend ? kDeclined : SGO_RUN_ON_CPU(upfirdn2d, call);
}
