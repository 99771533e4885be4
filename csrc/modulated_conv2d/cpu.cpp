// The calls of modulated_conv2d on the CPU, where torch does the convolution itself. A thread takes
// an output channel of the weights, or a part of a plane in pieces that fit the first-level cache.
#include "common/rows.h"
#include "modulated_conv2d/keep.h"
#include "modulated_conv2d/parameter_gradients.h"
#include "modulated_conv2d/pass.h"

namespace sgo::SGO_ISA {
namespace {

constexpr i32 kPiece = 1024;
constexpr i32 kSumLanes = 8;                        // sums kept apart, so that the loops vectorise
constexpr double kWeightCost = 2, kPassCost = 0.5;  // nanoseconds an element

// The Team of weights.h.
template <class W>
struct Alone {
  static constexpr i32 rank = 0, size = 1, lane = 0, lanes = 1, group = 0, groups = 1;
  void wait() {}
  W sum(W value) { return value; }
  W largest(W value) { return value; }
  W group_sum(W value) { return value; }
  W group_largest(W value) { return value; }
};

// Calls work(team, output, scratch) for each output channel.
template <class W, class Work>
Status for_outputs(const Target& target, const Modulation& m, i32 outputs, i32 images, Work work) {
  const i32 threads = threads_for(target, kWeightCost * images * m.outputs * m.inputs * m.taps);
  return run_tasks(threads, outputs, [&](Tasks& tasks) {
    W* const scratch = static_cast<W*>(malloc(gradient_scratch_bytes<W>(m)));
    Alone<W> team;
    for (i64 output; scratch && tasks.take(output);) work(team, i32(output), scratch);
    free(scratch);
  });
}

template <class T>
Status pack(const PackWeightsCall& call) {
  using W = Wide<T>;
  const Modulation& m = call.modulation;
  const i32 images = call.are_shared ? 1 : m.images;
  return for_outputs<W>(call.target, m, call.layout.outputs, images,
                        [&](Alone<W>& team, i32 output, W* scratch) {
                          if (call.factors && output < m.outputs)
                            find_factors(team, call, output, scratch);
                          for (i32 image = 0; image < images; image++)
                            for (i32 input = 0; input < call.layout.inputs; input++)
                              pack_pair<T>(call, image, output, input);
                        });
}

template <class W>
Status differentiate(const ParameterGradientsCall& call) {
  const Modulation& m = call.modulation;
  const ParameterGradients<W> gradients(call);
  const Status status = for_outputs<W>(
      call.target, m, m.outputs, m.images,
      [&](Alone<W>& team, i32 output, W* scratch) { gradients.for_output(team, output, scratch); });
  if (status != kOk) return status;
  for (i32 i = 0; call.styles_gradient && i < m.images * m.inputs; i++)
    reinterpret_cast<W*>(call.styles_gradient)[i] =
        gradients.styles_share(i / m.inputs, i % m.inputs, 0, 1);
  Alone<W> team;
  if (call.noise_gain_gradient) gradients.finish_noise_gain(team);
  return kOk;
}

// The elements at `data`, widened into `buffer` if need be; zeros if there are none.
template <class T>
const Wide<T>* read(u64 data, i64 first, i32 count, Wide<T>* buffer) {
  static const Wide<T> kZeros[kPiece] = {};
  if (!data) return kZeros;
  const T* const from = reinterpret_cast<const T*>(data) + first;
  if (kIsSame<T, Wide<T>>) return reinterpret_cast<const Wide<T>*>(from);
  read_values(buffer, from, count, 1, 0);
  return buffer;
}

template <class W>
W sum_of(const W* values, i32 count) {
  W sums[kSumLanes] = {}, total = 0;
  i32 i = 0;
  for (; i + kSumLanes <= count; i += kSumLanes)
    for (i32 k = 0; k < kSumLanes; k++) sums[k] += values[i + k];
  for (; i < count; i++) total += values[i];
  for (const W sum : sums) total += sum;
  return total;
}

template <class T, class M>
void pass_part(const PassParams<Wide<T>>& p, i32 image, i32 channel, i32 part) {
  using W = Wide<T>;
  const PassCall& call = p.call;
  const Activation<W> activation = p.activation;
  const W noise_gain = value_or<W>(call.epilogue.noise_gain, 0, 1);
  const i64 plane = (i64(image) * call.channels + channel) * call.pixels;
  PassChannel<W> fresh;
  fresh.start(call, image, channel);
  W buffers[4][kPiece], terms[kPassSums][kPiece], totals[kPassSums] = {};
  const i32 end = min((part + 1) * p.span, call.pixels);
  for (i32 first = part * p.span; first < end; first += kPiece) {
    const i32 count = min(end - first, kPiece);
    const W* const v = read<T>(call.source, plane + first, count, buffers[0]);
    const W* const other = read<T>(call.other, plane + first, count, buffers[1]);
    const W* const convolved = read<T>(call.convolved, plane + first, count, buffers[3]);
    if (call.bare_result)
      write_values(reinterpret_cast<T*>(call.bare_result) + plane + first, count, 1, buffers[2],
                   [&](W* __restrict result) {
                     for (i32 i = 0; i < count; i++) result[i] = v[i] * fresh.scale;
                   });
    const W* const noise = read<W>(
        call.epilogue.noise, image * call.epilogue.noise_image_stride + first, count, nullptr);
    write_values(reinterpret_cast<T*>(call.result) + plane + first, count, 1, buffers[2],
                 [&](W* __restrict result) {
                   for (i32 i = 0; i < count; i++) {
                     PassChannel<W> own = fresh;
                     result[i] = own.template take<M::kIs>(activation, v[i], other[i], convolved[i],
                                                           noise[i], noise_gain);
                     for (int kind = 0; kind < M::kSums; kind++) terms[kind][i] = own.sums[kind];
                   }
                 });
    for (int kind = 0; kind < M::kSums; kind++) totals[kind] += sum_of(terms[kind], count);
  }
  for (int kind = 0; call.sums && kind < M::kSums; kind++)
    *sum_at(p, image, channel, kind, part) = totals[kind];
}

template <class T>
Status pass(const PassCall& call) {
  const auto p = pass_params<T>(call, divide_up(call.pixels, kCpuPassSpan), kCpuPassSpan);
  const i64 planes = i64(call.images) * call.channels;
  expect_to_fill(call.target, call.result, planes * call.pixels);
  return run_tasks(threads_for(call.target, kPassCost * planes * call.pixels), planes * p.parts,
                   [&](Tasks& tasks) {
                     for (i64 task; tasks.take(task);) {
                       const i64 plane = task / p.parts;
                       with_mode(call.mode, [&](auto mode) {
                         pass_part<T, decltype(mode)>(p, i32(plane / call.channels),
                                                      i32(plane % call.channels),
                                                      i32(task % p.parts));
                       });
                     }
                   });
}

}  // namespace

Status keep_operands(const KeepCall& call) {
  const i64 size = call.target.dtype == kFloat64 ? 8 : 4;
  for_pieces(call, [&](const Piece& piece, i64 first) {
    if (!piece.count) return;
    __builtin_memcpy(reinterpret_cast<char*>(call.kept) + first * size,
                     reinterpret_cast<const char*>(piece.data), piece.count * size);
  });
  return kOk;
}

Status pack_weights(const PackWeightsCall& call) {
  return with_type(call.target.dtype, [&](auto type) { return pack<decltype(type)>(call); });
}

Status parameter_gradients(const ParameterGradientsCall& call) {
  return with_type(call.target.dtype,
                   [&](auto type) { return differentiate<Wide<decltype(type)>>(call); });
}

Status modulated_pass(const PassCall& call) {
  return with_type(call.target.dtype, [&](auto type) { return pass<decltype(type)>(call); });
}

}  // namespace sgo::SGO_ISA
