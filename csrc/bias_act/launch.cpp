// Picks the kernel and the grid for a bias_act call.
#include "driver/launch.h"

#include "bias_act/params.h"
#include "common/entry.h"
#include "common/host.h"

namespace sgo {
namespace {

bool is_aligned(const BiasActCall& call) {
  return (call.x | call.kept | call.y) % kBiasActVectorBytes == 0;
}

struct SumGrid {
  i64 busy_threads, segment, blocks_per_segment, blocks, sum_count;
};

// All zero if the summing kernel does not suit the call.
SumGrid grid_for_sums(const BiasActCall& call) {
  const i64 lanes = kBiasActVectorBytes / size_of(call.target.dtype),
            block = kBiasActThreads * lanes;
  const bool is_channels_last = call.step == 1;
  const bool fits = is_channels_last ? call.channels % lanes == 0 && call.channels <= block
                                     : call.step % lanes == 0 && call.step >= block / 2;
  if (!fits || !is_aligned(call) || !call.target.image || call.count == 0 ||
      call.activation.act > kLrelu || call.mode != kGradientFromOutput)
    return {};
  SumGrid sums{};
  sums.busy_threads =
      is_channels_last ? block / call.channels * call.channels / lanes : kBiasActThreads;
  sums.segment = is_channels_last ? call.count : call.step;
  sums.blocks_per_segment = divide_up(sums.segment, sums.busy_threads * lanes * kBiasActSumRounds);
  sums.blocks = call.count / sums.segment * sums.blocks_per_segment;
  sums.sum_count = is_channels_last ? sums.blocks : sums.blocks / call.channels;
  return sums;
}

template <class T>
Status launch_bias_act(const BiasActCall& call) {
  constexpr i32 kBlock = kBiasActThreads * kBiasActVectorBytes / sizeof(T);
  const SumGrid sums = call.sums && !call.sums_are_whole ? grid_for_sums(call) : SumGrid();
  BiasActParams<Wide<T>> p{call.x,
                           call.bias,
                           call.kept,
                           call.y,
                           call.sums,
                           u64(call.count),
                           u64(call.channels),
                           u64(call.step),
                           activation_of<T>(call),
                           call.bias_is_wide,
                           is_aligned(call),
                           u32(sums.busy_threads),
                           {},
                           {},
                           u64(sums.segment),
                           u64(sums.sum_count)};
  if (call.sums_are_whole) {
    const Grid grid{call.channels, kBiasActThreads, kBiasActThreads / kWarpSize * sizeof(Wide<T>)};
    return launch(call.target, {"bias_act_leaky_by_channel"}, grid, &p);
  }
  if (sums.blocks) {
    p.blocks_per_segment = make_divisor(u32(sums.blocks_per_segment));
    p.segments_per_image = make_divisor(u32(call.channels));
    const Grid grid{sums.blocks, kBiasActThreads, kBlock * sizeof(Wide<T>)};
    return launch(call.target, {"bias_act_leaky_sums"}, grid, &p);
  }
  const char* const stem = !p.activation.is_piecewise_linear() ? "bias_act_any"
                           : call.mode == kForward             ? "bias_act_leaky"
                                                               : "bias_act_leaky_gradient";
  return launch(call.target, {stem}, {divide_up<i64>(call.count, kBlock), kBiasActThreads}, &p);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

// How many partial sums this call gives for each channel, or 0 if no kernel can fill them.
SGO_EXPORT i64 sgo_bias_act_sum_count(const BiasActCall& call) {
  return grid_for_sums(call).sum_count;
}

SGO_ENTRY(bias_act, BiasActCall) {
  if (call.count == 0) return kOk;
  if (!call.target.image) return SGO_RUN_ON_CPU(bias_act, call);
  return with_type(call.target.dtype,
                   [&](auto type) { return launch_bias_act<decltype(type)>(call); });
}
