// The launches over weights that several calls share.
#pragma once

#include "driver/launch.h"
#include "modulated_conv2d/parameter_gradients.h"
#include "modulated_conv2d/params.h"

namespace sgo {

// For the kernels that there are only in the compute dtypes.
SGO_INLINE Target widened(Target target) {
  if (target.dtype != kFloat64) target.dtype = kFloat32;
  return target;
}

SGO_INLINE Grid teams(const Target& target, i64 blocks, const Modulation& m) {
  const i64 bytes = target.dtype == kFloat64 ? gradient_scratch_bytes<double>(m)
                                             : gradient_scratch_bytes<float>(m);
  return {blocks, kTeamThreads, i32(kTeamThreads * sizeof(double) + bytes)};
}

SGO_INLINE Status launch_factors(const PackWeightsCall& call) {
  const Modulation& m = call.modulation;
  return launch(widened(call.target), {"modulated_factors"}, teams(call.target, m.outputs, m),
                &call);
}

SGO_INLINE Status launch_packing(const PackWeightsCall& call) {
  const i64 pairs =
      i64(call.are_shared ? 1 : call.modulation.images) * call.layout.outputs * call.layout.inputs;
  return launch(call.target, {"modulated_pack"},
                {divide_up<i64>(pairs, kTeamThreads), kTeamThreads}, &call);
}

}  // namespace sgo
