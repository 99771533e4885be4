// bias_act on the GPU. Memory is the only limit, so each thread moves 16 bytes at a time.
//
// linear, relu and lrelu have kernels of their own, which need few registers. The summing kernel
// also adds up the bias gradient: each block writes its own partial sums, so the order is fixed.
#include "bias_act/params.h"
#include "common/memory.cuh"

namespace sgo {
namespace {

template <class T>
constexpr int kLanes = kBiasActVectorBytes / sizeof(T);
template <class T>
using Values = Wide<T>[kLanes<T>];
template <class T>
using Packet = Vector<T, kLanes<T>>;
template <class T>
using Params = BiasActParams<Wide<T>>;

// The elements of one thread: a whole aligned vector, or else `count` single ones.
template <class T>
struct Span {
  u64 first;
  int count;
  bool is_whole;

  SGO_INLINE Span(const Params<T>& p, u64 begin)
      : first(begin),
        count(int(min<u64>(p.count - begin, kLanes<T>))),
        is_whole(p.is_aligned && count == kLanes<T>) {}

  SGO_INLINE Packet<T> read(u64 data) const {
    const T* const from = reinterpret_cast<const T*>(data) + first;
    if (is_whole) return load(reinterpret_cast<const Packet<T>*>(from));
    Packet<T> packet;
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i++) packet.at[i] = i < count ? load(from + i) : T();
    return packet;
  }

  SGO_INLINE void write(u64 data, const Values<T>& values) const {
    T* const to = reinterpret_cast<T*>(data) + first;
    const Packet<T> packet = narrow_all<T>(values);
    if (is_whole) return store(reinterpret_cast<Packet<T>*>(to), packet);
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i++)
      if (i < count) to[i] = packet.at[i];
  }
};

template <class T, class Bias>
SGO_INLINE void read_bias(Values<T>& values, const Params<T>& p, u64 index) {
  const Bias* const bias = reinterpret_cast<const Bias*>(p.bias);
  u64 place = p.step == 1 ? 0 : peel(index, p.step), channel = peel(index, p.channels);
  if (place + kLanes<T> <= p.step) {
    const Wide<T> value = widen(load(bias + channel));
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i++) values[i] = value;
  } else if (p.step == 1 && channel + kLanes<T> <= p.channels &&
             is_aligned(bias + channel, kBiasActVectorBytes)) {
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i += kLanes<Bias>)
      widen_all(reinterpret_cast<Values<Bias>&>(values[i]),
                load(reinterpret_cast<const Packet<Bias>*>(bias + channel + i)));
  } else {
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i++) {
      values[i] = widen(load(bias + channel));
      if (++place == p.step) place = 0, channel = channel + 1 == p.channels ? 0 : channel + 1;
    }
  }
}

// One copy of the code for all elements and dtypes.
template <class W>
__noinline__ W any_activation(Activation<W> a, W x, W kept, W bias) {
  if (a.mode == kForward) return a.forward(a.act, x + bias);
  if (a.mode == kGradientFromOutput) return a.gradient_from_output(a.act, x, kept);
  return a.gradient_from_input(a.act == kSwish ? kSwish : kLrelu, x, kept + bias);
}

enum Variant { kLeaky, kLeakyGradient, kAny };

template <class T, Variant kVariant>
SGO_INLINE void elementwise(const Params<T>& p) {
  const u64 first = thread_index(kBiasActThreads) * kLanes<T>;
  if (first >= p.count) return;
  const Span<T> span(p, first);
  const Packet<T> x = span.read(p.x);
  Values<T> values, kept = {}, bias = {};
  if (kVariant != kLeaky && p.kept) widen_all(kept, span.read(p.kept));
  if (kVariant != kLeakyGradient && p.bias) {
    if (sizeof(T) == 2 && p.bias_is_wide)
      read_bias<T, Wide<T>>(bias, p, first);
    else
      read_bias<T, T>(bias, p, first);
  }
  widen_all(values, x);
  SGO_UNROLL
  for (int i = 0; i < kLanes<T>; i++) {
    if (kVariant == kLeaky) values[i] = p.activation.forward(kLrelu, values[i] + bias[i]);
    if (kVariant == kLeakyGradient)
      values[i] = p.activation.gradient_from_output(kLrelu, values[i], kept[i]);
    if (kVariant == kAny) values[i] = any_activation(p.activation, values[i], kept[i], bias[i]);
  }
  span.write(p.y, values);
}

// In a fixed order. Only the first thread gets the sum.
template <class W>
SGO_INLINE W block_sum(W value) {
  W* const shared = &ptx::shared_memory<W>();
  value = warp_sum(value);
  if (threadIdx.x % kWarpSize == 0) shared[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  SGO_UNROLL
  for (int warp = 1; warp < kBiasActThreads / kWarpSize; warp++) value += shared[warp];
  return value;
}

// For small tensors, where a second launch would cost more than all the work: a block takes a whole
// channel, and so has its bias gradient.
template <class T>
SGO_INLINE void leaky_gradient_by_channel(const Params<T>& p) {
  const u32 step = u32(p.step), channels = u32(p.channels), count = u32(p.count) / channels;
  Wide<T> sum = 0;
  _Pragma("unroll 2") for (u32 i = threadIdx.x; i < count; i += kBiasActThreads) {
    const u32 index = (i / step * channels + blockIdx.x) * step + i % step;
    const T dy = load(reinterpret_cast<const T*>(p.x) + index),
            y = load_if(p.kept != 0, reinterpret_cast<const T*>(p.kept) + index);
    const Wide<T> dx = p.activation.gradient_from_output(kLrelu, widen(dy), widen(y));
    reinterpret_cast<T*>(p.y)[index] = narrow<T>(dx);
    sum += dx;
  }
  sum = block_sum(sum);
  if (threadIdx.x > 0) return;
  if (p.bias_is_wide)
    reinterpret_cast<Wide<T>*>(p.sums)[blockIdx.x] = sum;
  else
    reinterpret_cast<T*>(p.sums)[blockIdx.x] = narrow<T>(sum);
}

// With channels last, the busy threads cover whole pixels, so each keeps to the same channels.
template <class T>
SGO_INLINE void leaky_gradient_and_sums(const Params<T>& p) {
  using W = Wide<T>;
  u32 segment = blockIdx.x;
  const u32 part = peel(segment, p.blocks_per_segment), stride = p.busy_threads * kLanes<T>;
  const u64 begin = u64(part) * kBiasActSumRounds * stride + threadIdx.x * kLanes<T>;
  const auto is_busy = [&](int round) {
    return threadIdx.x < p.busy_threads && begin + round * stride < p.segment;
  };
  const auto packet = [&](u64 data, int round) {
    return reinterpret_cast<Packet<T>*>(reinterpret_cast<T*>(data) + segment * p.segment + begin +
                                        round * stride);
  };

  Packet<T> incoming[kBiasActSumRounds] = {}, kept[kBiasActSumRounds] = {};
  SGO_UNROLL
  for (int round = 0; round < kBiasActSumRounds; round++) {
    if (is_busy(round)) incoming[round] = load(packet(p.x, round));
    if (is_busy(round) && p.kept) kept[round] = load(packet(p.kept, round));
  }
  Values<T> sums = {};
  SGO_UNROLL
  for (int round = 0; round < kBiasActSumRounds; round++) {
    Values<T> dx, y;
    widen_all(dx, incoming[round]);
    widen_all(y, kept[round]);
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i++) {
      dx[i] = p.activation.gradient_from_output(kLrelu, dx[i], y[i]);
      sums[i] += dx[i];
    }
    if (is_busy(round)) store(packet(p.y, round), narrow_all<T>(dx));
  }

  W* const shared = &ptx::shared_memory<W>();
  W* const out = reinterpret_cast<W*>(p.sums);
  if (p.step == 1) {
    SGO_UNROLL
    for (int i = 0; i < kLanes<T>; i++) shared[threadIdx.x * kLanes<T> + i] = sums[i];
    __syncthreads();
    for (u32 channel = threadIdx.x; channel < p.channels; channel += kBiasActThreads) {
      W sum = 0;
      for (u32 i = channel; i < stride; i += u32(p.channels)) sum += shared[i];
      out[channel * p.sum_count + part] = sum;
    }
    return;
  }
  W sum = 0;
  SGO_UNROLL
  for (int i = 0; i < kLanes<T>; i++) sum += sums[i];
  sum = block_sum(sum);
  if (threadIdx.x > 0) return;
  const u32 channel = peel(segment, p.segments_per_image);
  out[channel * p.sum_count + u64(segment) * p.blocks_per_segment.value + part] = sum;
}

}  // namespace

// With many compilers, 16-bit sums would spill with the registers of four blocks.
template <class T>
constexpr int kSummingBlocks = resident_blocks(sizeof(T) == 2 ? 3 : 4);

#define SGO_KERNELS(T, suffix)                                                                    \
  SGO_KERNEL(kBiasActThreads) bias_act_leaky_##suffix(Params<T> p) { elementwise<T, kLeaky>(p); } \
  SGO_KERNEL(kBiasActThreads) bias_act_leaky_gradient_##suffix(Params<T> p) {                     \
    elementwise<T, kLeakyGradient>(p);                                                            \
  }                                                                                               \
  SGO_KERNEL(kBiasActThreads, kSummingBlocks<T>) bias_act_leaky_sums_##suffix(Params<T> p) {      \
    leaky_gradient_and_sums<T>(p);                                                                \
  }                                                                                               \
  SGO_KERNEL(kBiasActThreads) bias_act_leaky_by_channel_##suffix(Params<T> p) {                   \
    leaky_gradient_by_channel<T>(p);                                                              \
  }                                                                                               \
  SGO_KERNEL(kBiasActThreads) bias_act_any_##suffix(Params<T> p) { elementwise<T, kAny>(p); }
SGO_FOR_ALL_DTYPES(SGO_KERNELS)

}  // namespace sgo
