// Picks the kernels and the grids for the calls over weights, and for the passes over images.
#include "common/entry.h"
#include "common/host.h"
#include "modulated_conv2d/keep.h"
#include "modulated_conv2d/launch_weights.h"
#include "modulated_conv2d/pass.h"

namespace sgo {
namespace {

// A pass makes its parts shorter, down to one round, until a multiprocessor has this many warps.
// Sums cost a warp about as much as a round, so a pass that leaves them takes fewer warps.
constexpr i64 kWarpsPerMultiprocessor = 128, kSummingWarpsPerMultiprocessor = 48;
// A strip of the blur reads three rows more than it writes, so it takes fewer still.
constexpr i64 kBlurWarpsPerMultiprocessor = 24;
constexpr i32 kMaxBlurRows = 32, kMinBlurRows = 2;
constexpr i32 kMaxPlanarSpan = 4096, kMaxTransposingSpan = 1024;

// A kernel's stem, which must be a literal, for the call's form of pixels.
#define SGO_STEM(call, stem) (call.pixel_form == kNarrowed ? stem "_narrowed" : stem)

struct PassGrid {
  const char* stem;
  i32 parts, span;
  i64 blocks;
};

PassGrid grid_for(const PassCall& call) {
  if (!call.target.image) return {nullptr, divide_up(call.pixels, kCpuPassSpan), kCpuPassSpan, 0};
  const i32 pitch = call.source_pitch + call.result_pitch, size = size_of(call.target.dtype);
  const i64 strips =
      i64(call.images) * (pitch ? divide_up(pitch, kChannelLanes * 16 / size) : call.channels);
  const i32 round = (pitch ? kPixelLanes : 4 * kWarpSize) * kPixelsPerThread;
  const bool is_forward = call.mode == kScaleAndFinish;
  const i64 wanted = facts_of(call.target).multiprocessors *
                     (is_forward ? kWarpsPerMultiprocessor : kSummingWarpsPerMultiprocessor);
  i32 span = pitch ? kMaxTransposingSpan : kMaxPlanarSpan;
  while (span > round && strips * call.pixels / span < wanted) span /= 2;
  const i32 parts = round_up(divide_up(call.pixels, span), pitch ? kPassWarps : 1);

  const char* stem = call.pixels % kPixelsPerThread || size == 8 ? "modulated_pass_single"
                                                                 : "modulated_pass_planar";
  if (call.result_pitch)
    stem = is_forward ? SGO_STEM(call, "modulated_pass_to_pixels")
                      : SGO_STEM(call, "modulated_pass_to_pixels_gradient");
  if (call.source_pitch)
    stem = is_forward ? "modulated_pass_to_planes"
                      : SGO_STEM(call, "modulated_pass_to_planes_gradient");
  return {stem, parts, span, divide_up<i64>(strips * parts, kPassWarps)};
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_ENTRY(keep_operands, KeepCall) {
  if (!call.target.image) return SGO_RUN_ON_CPU(keep_operands, call);
  const i64 count = for_pieces(call, [](const Piece&, i64) {});
  return launch(widened(call.target), {"modulated_keep"},
                {divide_up<i64>(count, kTeamThreads * kKeptPerThread), kTeamThreads}, &call);
}

SGO_ENTRY(pack_weights, PackWeightsCall) {
  if (!call.target.image) return SGO_RUN_ON_CPU(pack_weights, call);
  return call.factors && launch_factors(call) != kOk ? kFailed : launch_packing(call);
}

SGO_ENTRY(parameter_gradients, ParameterGradientsCall) {
  const Target target = widened(call.target);
  const Modulation& m = call.modulation;
  if (!target.image) return SGO_RUN_ON_CPU(parameter_gradients, call);
  if (launch(target, {"modulated_output_gradients"}, teams(target, m.outputs, m), &call) != kOk)
    return kFailed;
  if (!call.styles_gradient && !call.noise_gain_gradient) return kOk;
  const i64 blocks = call.styles_gradient ? i64(m.images) * divide_up(m.inputs, kWarpSize) : 0;
  return launch(target, {"modulated_final_sums"}, teams(target, blocks + 1, m), &call);
}

SGO_EXPORT i64 sgo_modulated_pass_parts(const PassCall& call) { return grid_for(call).parts; }

SGO_ENTRY(modulated_pass, PassCall) {
  if (!call.target.image) return SGO_RUN_ON_CPU(modulated_pass, call);
  const PassGrid grid = grid_for(call);
  return with_type(call.target.dtype, [&](auto type) {
    const auto p = pass_params<decltype(type)>(call, grid.parts, grid.span);
    return launch(call.target, {grid.stem}, {grid.blocks, kPassThreads}, &p);
  });
}

SGO_ENTRY(modulated_blur_pass, BlurPassCall) {
  const Tensor &x = call.source, &y = call.result;
  if (call.filter.height != kBlurTaps || call.filter.width != kBlurTaps ||
      (call.is_to_pixels ? x : y).width % kPixelsPerThread || !has_short_strides(x) ||
      !has_short_strides(y))
    return kDeclined;
  const i32 channel_groups = divide_up(i32(y.channels), kChannelLanes * kBlurChannels);
  const i32 columns = divide_up(y.width - first_blurred_column(call), kPixelsPerThread);
  const i64 across = y.batch * channel_groups * columns;
  const i64 wanted =
      facts_of(call.target).multiprocessors * kBlurWarpsPerMultiprocessor * kPixelLanes;
  i32 rows = kMaxBlurRows;
  while (rows > kMinBlurRows && across * y.height / rows < wanted) rows /= 2;
  // A few rows left over at the end get no strip of their own.
  const i32 strips = max(y.height / rows, 1);
  const BlurPassParams p{
      call,           activation_of<float>(call.epilogue.activation, kForward, false),
      channel_groups, columns,
      strips,         divide_up(y.height, strips)};
  const i64 warps = divide_up<i64>(y.batch * strips * columns, kPixelLanes) * channel_groups;
  return launch(call.target,
                {call.is_to_pixels ? SGO_STEM(call, "modulated_pass_blur_to_pixels")
                                   : SGO_STEM(call, "modulated_pass_blur_to_planes")},
                {divide_up<i64>(warps, kPassWarps), kPassThreads}, &p);
}
