// Picks the kernel and the grid for a bias_act call.
#include "driver/launch.h"

#include "bias_act/params.h"
#include "common/host.h"
#include "common/status.h"

namespace sgo {
namespace {

bool is_aligned(const BiasActCall& call) {
  return (call.x | call.kept | call.y) % kBiasActVectorBytes == 0;
}

struct SumPlan {
  i64 busy_threads, segment, blocks_per_segment, blocks, sum_count;
};

// All zero if the summing kernel does not suit the call.
SumPlan plan_sums(const BiasActCall& call) {
  const i64 lanes = kBiasActVectorBytes / size_of(call.target.dtype),
            block = kBiasActThreads * lanes;
  const bool is_channels_last = call.step == 1;
  const bool fits = is_channels_last ? call.channels % lanes == 0 && call.channels <= block
                                     : call.step % lanes == 0 && call.step >= block / 2;
  if (!fits || !is_aligned(call) || call.target.device < 0 || call.count == 0 ||
      call.act > kLrelu || call.mode != kGradientFromOutput)
    return {};
  SumPlan plan{};
  plan.busy_threads =
      is_channels_last ? block / call.channels * call.channels / lanes : kBiasActThreads;
  plan.segment = is_channels_last ? call.count : call.step;
  plan.blocks_per_segment = divide_up(plan.segment, plan.busy_threads * lanes * kBiasActSumRounds);
  plan.blocks = call.count / plan.segment * plan.blocks_per_segment;
  plan.sum_count = is_channels_last ? plan.blocks : plan.blocks / call.channels;
  return plan;
}

template <class T>
Status launch_bias_act(const BiasActCall& call) {
  constexpr i32 kBlock = kBiasActThreads * kBiasActVectorBytes / sizeof(T);
  const SumPlan plan = call.sums && !call.sums_are_whole ? plan_sums(call) : SumPlan();
  BiasActParams<Wide<T>> p{call.x,
                           call.bias,
                           call.kept,
                           call.y,
                           call.sums,
                           u64(call.count),
                           u64(call.channels),
                           u64(call.step),
                           activation_of<T>(call),
                           is_aligned(call),
                           u32(plan.busy_threads),
                           {},
                           {},
                           u64(plan.segment),
                           u64(plan.sum_count)};
  if (call.sums_are_whole) {
    const Grid grid{call.channels, kBiasActThreads, kBiasActThreads / kWarpSize * sizeof(Wide<T>)};
    return launch(call.target, {kBiasAct, "bias_act_leaky_by_channel"}, grid, &p);
  }
  if (plan.blocks) {
    p.blocks_per_segment = make_divisor(u32(plan.blocks_per_segment));
    p.segments_per_image = make_divisor(u32(call.channels));
    const Grid grid{plan.blocks, kBiasActThreads, kBlock * sizeof(Wide<T>)};
    return launch(call.target, {kBiasAct, "bias_act_leaky_sums"}, grid, &p);
  }
  const char* const stem = !p.activation.is_piecewise_linear() ? "bias_act_any"
                           : call.mode == kForward             ? "bias_act_leaky"
                                                               : "bias_act_leaky_gradient";
  return launch(call.target, {kBiasAct, stem},
                {divide_up<i64>(call.count, kBlock), kBiasActThreads}, &p);
}

}  // namespace
}  // namespace sgo

using namespace sgo;

i64 sgo_bias_act_sum_count(const BiasActCall* call) { return plan_sums(*call).sum_count; }

Status sgo_bias_act(const BiasActCall* call) {
  if (check_layout(*call) != kOk) return kFailed;
  if (call->count == 0) return kOk;
  if (call->target.device < 0) return SGO_CPU_KERNEL(bias_act)(*call);
  return with_type(call->target.dtype,
                   [&](auto type) { return launch_bias_act<decltype(type)>(*call); });
}
