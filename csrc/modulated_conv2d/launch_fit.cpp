// Lays out the scratch of fit.h, and launches its steps.
#include "common/entry.h"
#include "modulated_conv2d/fit.h"
#include "modulated_conv2d/launch_weights.h"

namespace sgo {
namespace {

// Planes are cut into parts, down to this length, until a multiprocessor has so many of them.
constexpr i32 kLeastSpan = 16384, kPartsPerMultiprocessor = 4;
// A product stays below 2^15, which leaves room for the rounding of its operands.
constexpr i32 kProductTop = 15, kDyTop = 7;

// The least e with count <= 4^e: the norm of so many parts is at most 2^e times the largest.
i32 root_exponent(i64 count) {
  i32 exponent = 0;
  while (1ll << 2 * exponent < count) exponent++;
  return exponent;
}

// Hands out the words of the call's `fit`.
struct Words {
  u64 start;
  i64 used = 0;

  u64 take(i64 count) { return used += count, start + 4 * (used - count); }
};

Measured measured(const FitCall& call, Words& words, u64 data, i32 planes, i32 values) {
  const i64 wanted = facts_of(call.target).multiprocessors * kPartsPerMultiprocessor;
  i32 parts = 1;
  while (i64(planes) * parts < wanted && values / parts >= 2 * kLeastSpan) parts *= 2;
  const i32 span = round_up(divide_up(values, parts), kPixelsPerThread);
  return {data, words.take(i64(planes) * parts), data ? planes : 0, values, parts, span};
}

FitParams params_for(const FitCall& call, Words& words) {
  const Modulation& m = call.modulation;
  FitParams p{call};
  words.take(Fit<float>::count(m, call.images));
  p.factors = words.take(Factors<float>::count(m, call.images));
  p.shifts = words.take(call.images + m.outputs + m.inputs);
  p.dy = measured(call, words, call.dy, call.images * m.outputs, call.dy_pixels);
  p.x = measured(call, words, call.x, call.images * m.inputs, call.x_pixels);
  p.weight = {m.weight, words.take(m.outputs), m.outputs, m.inputs * m.taps, 1, m.inputs * m.taps};

  // The weights' gradient is at most the product of two channels' norms over the batch.
  p.dy_top = kDyTop - root_exponent(i64(call.images) * p.dy.parts);
  p.x_top = kProductTop - kDyTop - root_exponent(i64(call.images) * p.x.parts);
  // x's is at most the sum, over the outputs, of a plane's norm times that of its taps.
  const i64 terms = i64(m.outputs) * m.outputs * m.taps * p.dy.parts;
  p.weight_top = kProductTop - p.dy_top - root_exponent(terms);
  return p;
}

}  // namespace
}  // namespace sgo

using namespace sgo;

SGO_EXPORT i64 sgo_fit_gradients_floats(const FitCall& call) {
  Words words{call.fit};
  params_for(call, words);
  return words.used;
}

SGO_ENTRY(fit_gradients, FitCall) {
  const Modulation& m = call.modulation;
  Words words{call.fit};
  const FitParams p = params_for(call, words);
  PackWeightsCall pack{call.target, m, call.packed, p.factors, call.layout, true, call.images};
  pack.target.dtype = kFloat16;
  const i64 parts = i64(p.dy.planes) * p.dy.parts + i64(p.x.planes) * p.x.parts + m.outputs;
  const i32 bytes = kTeamThreads * sizeof(float);
  if ((m.styles && launch_factors(pack) != kOk) ||
      launch(call.target, {"modulated_measure"}, {parts, kTeamThreads, bytes}, &p) != kOk ||
      launch(call.target, {"modulated_fit", false}, {1, kTeamThreads, bytes}, &p) != kOk)
    return kFailed;
  return launch_packing(pack);
}
