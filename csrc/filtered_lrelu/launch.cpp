// Picks the kernel and the grid for a filtered_lrelu call.
#include "driver/launch.h"

#include "common/entry.h"
#include "common/host.h"
#include "filtered_lrelu/params.h"

namespace sgo {
namespace {

using Params = FilteredLreluParams;

// A tensor-core block makes its filter matrices once for up to this many tiles, as long as that
// leaves each multiprocessor this many blocks.
constexpr i64 kMaxTilesPerBlock = 8, kMinBlocksPerMultiprocessor = 32;
// The tuned kernels step through the signs in 32-bit arithmetic.
constexpr i32 kMaxSignRows = 1 << 28;
// The streaming kernels' form of the leaky ReLU loses digits to steeper slopes.
constexpr double kMaxStreamingSlope = 4;

// Returns how many tiles there are in all.
i64 tile(Params& p, i32 width, i32 height) {
  const Tensor& y = p.call.y;
  p.tile_width = width, p.tile_height = height;
  p.tiling = make_tiling(y, y.channels, divide_up(y.height, height), divide_up(y.width, width));
  return p.tiling.count;
}

bool is_square(const Filter& f, i32 taps, bool is_full) {
  return f.height == taps && f.width == taps && !f.is_separable == is_full;
}

template <class S>
bool has_shape(const FilteredLreluCall& call) {
  return call.up == S::kUp && call.down == S::kDown &&
         is_square(call.up_filter, S::kUpTaps, S::kUpFull) &&
         is_square(call.down_filter, S::kDownTaps, S::kDownFull);
}

bool holds_column_pairs(const Tensor& t) {
  return t.column_stride == 1 && t.data % 4 == 0 &&
         (t.width | t.row_stride | t.channel_stride | t.batch_stride) % 2 == 0;
}

// They take the leaky ReLU as max(v, slope * v), and apply the gain before it.
bool suits_tensor_cores(const FilteredLreluCall& call) {
  return !call.precise && size_of(call.target.dtype) == 2 && multiplies_matrices(call.target) &&
         holds_column_pairs(call.x) && holds_column_pairs(call.y) && call.gain > 0 &&
         (call.sign_mode != kReadSigns || !call.bias) && 0 <= call.slope && call.slope <= 1;
}

template <class G>
Status launch_matrix(Params& p, const char* stem) {
  static_assert(sizeof(typename G::Shared) <= kPortableSharedBytes);
  const i64 tiles = tile(p, G::kWidth, G::kHeight);
  const i64 spare = tiles / (facts_of(p.call.target).multiprocessors * kMinBlocksPerMultiprocessor);
  // With too many tiles, one to a block makes the launch refuse.
  const i64 per_block = tiles > kMaxTiles ? 1 : max<i64>(1, min(spare, kMaxTilesPerBlock));
  const Grid grid{divide_up(tiles, per_block), kLreluThreads, sizeof(typename G::Shared)};
  return launch(p.call.target, {stem}, grid, &p);
}

template <class G>
Status launch_streaming(Params& p, const char* stem) {
  static_assert(sizeof(typename G::Shared) <= kPortableSharedBytes);
  const Grid grid{tile(p, G::kWidth, G::kHeight), kLreluThreads, sizeof(typename G::Shared)};
  return launch(p.call.target, {stem, false}, grid, &p);
}

// Takes the largest tile whose two buffers fit.
Status launch_general(Params& p) {
  const FilteredLreluCall& call = p.call;
  const i64 element = max(size_of(call.target.dtype), size_of(kFloat32));
  for (i32 width = 32, height = 32; height > 0; (width > height ? width : height) /= 2) {
    const GeneralExtent across(call, min<i64>(width, call.y.width), call.up_filter.width,
                               call.down_filter.width, true);
    const GeneralExtent along(call, min<i64>(height, call.y.height), call.up_filter.height,
                              call.down_filter.height, false);
    const i64 size = max(across.inputs, across.samples) * max(along.inputs, along.samples);
    if (size > kPortableSharedBytes / (2 * element)) continue;
    p.buffer_size = i32(size);
    const Grid grid{tile(p, width, height), kLreluThreads, i32(2 * size * element)};
    return launch(call.target, {"filtered_lrelu_general"}, grid, &p);
  }
  return kDeclined;
}

Status launch_filtered_lrelu(const FilteredLreluCall& call) {
  Params p{call,
           float(gain_before(call)),
           float(call.slope),
           float(call.clamp),
           float((1 - call.slope) / (1 + call.slope)),
           0,
           0,
           {},
           0};
  if (call.target.dtype == kFloat64 || !has_short_strides(call.x) || !has_short_strides(call.y) ||
      call.sign_rows >= kMaxSignRows)
    return launch_general(p);

#define SGO_TRY(launcher, stem, ...) \
  if (has_shape<__VA_ARGS__>(call)) return launcher<__VA_ARGS__>(p, "filtered_lrelu_" stem);
#define SGO_TRY_MATRIX(stem, mode, ...) \
  SGO_TRY(launch_matrix, stem, MatrixTile<Shape<__VA_ARGS__>, mode>)
#define SGO_TRY_PLAIN(name, ...) SGO_TRY_MATRIX("matrix_" #name, kNoSigns, __VA_ARGS__)
#define SGO_TRY_WRITE(name, ...) SGO_TRY_MATRIX("matrix_write_" #name, kWriteSigns, __VA_ARGS__)
#define SGO_TRY_READ(name, ...) SGO_TRY_MATRIX("matrix_read_" #name, kReadSigns, __VA_ARGS__)
#define SGO_TRY_STREAMING(name, ...) \
  SGO_TRY(launch_streaming, "streaming_" #name, StreamingTile<Shape<__VA_ARGS__>>)
  if (suits_tensor_cores(call)) {
    if (call.sign_mode == kNoSigns) {
      SGO_FORWARD_SHAPES(SGO_TRY_PLAIN)
    }
    if (call.sign_mode == kWriteSigns) {
      SGO_FORWARD_SHAPES(SGO_TRY_WRITE)
    }
    if (call.sign_mode == kReadSigns) {
      SGO_BACKWARD_SHAPES(SGO_TRY_READ)
    }
  }
  if (0 <= call.slope && call.slope <= kMaxStreamingSlope) {
    SGO_FORWARD_SHAPES(SGO_TRY_STREAMING)
    SGO_BACKWARD_ONLY_SHAPES(SGO_TRY_STREAMING)
  }

  const auto is_single_tap = [](const Filter& f) {
    return f.height == 1 && f.width == 1 && !f.is_separable;
  };
  if (call.up == 1 && call.down == 1 && is_single_tap(call.up_filter) &&
      is_single_tap(call.down_filter)) {
    const Grid grid{tile(p, kPointwiseWidth, kPointwiseHeight), kLreluThreads};
    return launch(call.target, {"filtered_lrelu_pointwise"}, grid, &p);
  }
  return launch_general(p);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_ENTRY(filtered_lrelu, FilteredLreluCall) {
  if (is_empty(call.y)) return kOk;
  return call.target.image ? launch_filtered_lrelu(call) : SGO_RUN_ON_CPU(filtered_lrelu, call);
}
