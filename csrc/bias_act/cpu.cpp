// bias_act on the CPU. A thread takes a stretch of elements and works through it in pieces that fit
// the first-level cache, with one plain loop for each activation, which the compiler vectorises.
#include "bias_act/call.h"
#include "common/rows.h"

namespace sgo::SGO_ISA {
namespace {

constexpr i64 kPiece = 1024;
constexpr i64 kStretch = 32 * kPiece;
constexpr double kLeakyCost = 0.5, kCurvedCost = 2;  // nanoseconds an element

template <Act kAct, class W>
void activate(const Activation<W> a, W* __restrict y, const W* x, const W* kept, i64 count) {
  if (a.mode == kForward)
    for (i64 i = 0; i < count; i++) y[i] = a.forward(kAct, x[i]);
  else if (a.mode == kGradientFromOutput)
    for (i64 i = 0; i < count; i++) y[i] = a.gradient_from_output(kAct, x[i], kept[i]);
  else if constexpr (kAct == kSwish || kAct == kLrelu)
    for (i64 i = 0; i < count; i++) y[i] = a.gradient_from_input(kAct, x[i], kept[i]);
}

template <class W>
auto loop_for(Act act) {
  switch (act) {
    case kTanh:
      return activate<kTanh, W>;
    case kSigmoid:
      return activate<kSigmoid, W>;
    case kElu:
      return activate<kElu, W>;
    case kSelu:
      return activate<kSelu, W>;
    case kSoftplus:
      return activate<kSoftplus, W>;
    case kSwish:
      return activate<kSwish, W>;
    default:
      return activate<kLrelu, W>;
  }
}

// Elements [first, first + count) of `data`, with the bias if there is one; in `buffer` if need be.
template <class T, class Bias>
const Wide<T>* read(const BiasActCall& call, u64 data, u64 bias_data, i64 first, i64 count,
                    Wide<T>* __restrict buffer) {
  const T* const from = reinterpret_cast<const T*>(data) + first;
  const Bias* const bias = reinterpret_cast<const Bias*>(bias_data);
  if (!bias) {
    if (kIsSame<T, Wide<T>>) return reinterpret_cast<const Wide<T>*>(from);
    read_values(buffer, from, count, 1, 0);
    return buffer;
  }
  i64 place = first % call.step, channel = first / call.step % call.channels;
  for (i64 done = 0, run; done < count; done += run, place = 0) {
    if (call.step == 1) {
      run = min(count - done, call.channels - channel);
      for (i64 i = 0; i < run; i++)
        buffer[done + i] = widen(from[done + i]) + widen(bias[channel + i]);
      channel = 0;
    } else {
      run = min(count - done, call.step - place);
      read_values(buffer + done, from + done, run, 1, widen(bias[channel]));
      channel = channel + 1 < call.channels ? channel + 1 : 0;
    }
  }
  return buffer;
}

template <class T, class Bias>
Status run(const BiasActCall& call) {
  using W = Wide<T>;
  const Activation<W> activation = activation_of<T>(call);
  const auto loop = loop_for<W>(call.activation.act);
  const i32 threads = threads_for(
      call.target, call.count * (call.activation.act > kLrelu ? kCurvedCost : kLeakyCost));
  return run_tasks(threads, divide_up(call.count, kStretch), [&](Tasks& tasks) {
    W x_buffer[kPiece], kept_buffer[kPiece], y_buffer[kPiece];
    for (i64 task; tasks.take(task);) {
      const i64 end = min((task + 1) * kStretch, call.count);
      for (i64 first = task * kStretch; first < end; first += kPiece) {
        const i64 count = min(end - first, kPiece);
        const W* const x = read<T, Bias>(call, call.x, call.mode == kForward ? call.bias : 0, first,
                                         count, x_buffer);
        // linear has the same slope everywhere, so anything will do in place of `kept`.
        const u64 kept_bias = call.mode == kGradientFromInput ? call.bias : 0;
        const W* const kept =
            call.kept ? read<T, Bias>(call, call.kept, kept_bias, first, count, kept_buffer) : x;
        write_values(reinterpret_cast<T*>(call.y) + first, count, 1, y_buffer,
                     [&](W* y) { loop(activation, y, x, kept, count); });
      }
    }
  });
}

}  // namespace

Status bias_act(const BiasActCall& call) {
  expect_to_fill(call.target, call.y, call.count);
  return with_type(call.target.dtype, [&](auto type) {
    using T = decltype(type);
    return call.bias_is_wide ? run<T, Wide<T>>(call) : run<T, T>(call);
  });
}

}  // namespace sgo::SGO_ISA
