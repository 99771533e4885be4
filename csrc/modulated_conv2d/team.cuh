// The kernels over weights: a block is the Team of weights.h, and a warp one of its groups.
#pragma once

#include "common/device.cuh"
#include "modulated_conv2d/keep.h"
#include "modulated_conv2d/parameter_gradients.h"
#include "modulated_conv2d/params.h"

namespace sgo {

// Shared memory starts with a value for each thread, and goes on with the team's scratch.
template <class W>
struct Block {
  static constexpr i32 size = kTeamThreads, lanes = kWarpSize, groups = size / lanes;
  const i32 rank = threadIdx.x, lane = rank % lanes, group = rank / lanes;
  W* const values = &ptx::shared_memory<W>();
  W* const scratch = values + size;

  SGO_INLINE void wait() { __syncthreads(); }
  SGO_INLINE W group_sum(W value) { return warp_sum(value); }
  SGO_INLINE W group_largest(W value) {
    SGO_UNROLL
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
    return value;
  }
  SGO_INLINE W sum(W value) {
    return across_groups(group_sum(value), [](W a, W b) { return a + b; });
  }
  SGO_INLINE W largest(W value) {
    return across_groups(group_largest(value), [](W a, W b) { return max(a, b); });
  }

  // Combines the values that the same lane has in each group.
  template <class Combine>
  SGO_INLINE W across_groups(W value, Combine combine) {
    values[rank] = value;
    wait();
    value = values[lane];
    SGO_UNROLL
    for (int i = 1; i < groups; i++) value = combine(value, values[i * lanes + lane]);
    wait();
    return value;
  }
};

template <class W>
SGO_INLINE void keep_kernel(const KeepCall& call) {
  keep_values<W>(call, i64(blockIdx.x) * kTeamThreads * kKeptPerThread + threadIdx.x, kTeamThreads);
}

template <class W>
SGO_INLINE void factors_kernel(const PackWeightsCall& call) {
  Block<W> team;
  find_factors(team, call, blockIdx.x, team.scratch);
}

// A thread takes a pair of channels. Neighbours differ in the one that lies closer in the result.
template <class T>
SGO_INLINE void pack_kernel(const PackWeightsCall& call) {
  const WeightLayout& layout = call.layout;
  const bool are_outputs_close = layout.output_stride < layout.input_stride;
  u64 index = thread_index(kTeamThreads);
  const i32 close = i32(peel(index, are_outputs_close ? layout.outputs : layout.inputs));
  const i32 far = i32(peel(index, are_outputs_close ? layout.inputs : layout.outputs));
  if (index >= u64(call.are_shared ? 1 : call.modulation.images)) return;
  pack_pair<T>(call, i32(index), are_outputs_close ? close : far, are_outputs_close ? far : close);
}

template <class W>
SGO_INLINE void output_gradients_kernel(const ParameterGradientsCall& call) {
  Block<W> team;
  ParameterGradients<W>(call).for_output(team, blockIdx.x, team.scratch);
}

// A block takes a warp's width of an image's styles. The last one takes the noise's gain instead.
template <class W>
SGO_INLINE void final_sums_kernel(const ParameterGradientsCall& call) {
  Block<W> team;
  const ParameterGradients<W> gradients(call);
  if (blockIdx.x == gridDim.x - 1) {
    if (call.noise_gain_gradient) gradients.finish_noise_gain(team);
    return;
  }
  const i32 inputs = call.modulation.inputs, blocks = divide_up(inputs, kWarpSize);
  const i32 image = blockIdx.x / blocks, input = blockIdx.x % blocks * kWarpSize + team.lane;
  const W share =
      input < inputs ? gradients.styles_share(image, input, team.group, team.groups) : 0;
  const W sum = team.across_groups(share, [](W a, W b) { return a + b; });
  if (input < inputs && team.group == 0)
    reinterpret_cast<W*>(call.styles_gradient)[i64(image) * inputs + input] = sum;
}

}  // namespace sgo
