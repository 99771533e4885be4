// Resampling on the CPU, one row at a time, so that the intermediates of a chain stay in cache.
//
// Outputs that meet the same taps form a phase. Once the input is split into phases too, each tap
// multiplies consecutive samples, and any factors become one vectorised loop: weighted_sum.
#pragma once

#include <stdlib.h>

#include "common/host.h"
#include "common/tensors.h"

namespace sgo::SGO_ISA {

#ifdef SGO_AVX2
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

// One thread's zeroed scratch memory, freed together.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    while (Block* const block = last_) {
      last_ = block->previous;
      free(block);
    }
  }

  template <class T>
  T* take(i64 count) {
    auto* const block = static_cast<Block*>(calloc(1, sizeof(Block) + count * sizeof(T)));
    has_failed_ |= !block;
    if (!block) return nullptr;
    block->previous = last_;
    last_ = block;
    return reinterpret_cast<T*>(block + 1);
  }
  bool has_failed() const { return has_failed_; }

 private:
  struct alignas(16) Block {
    Block* previous;
  };
  Block* last_ = nullptr;
  bool has_failed_ = false;
};

constexpr i64 kFetchDistance = 4096, kCacheLine = 64;  // in bytes

// Asks for what lies some way after these values, which may be outside the tensor. Left to the
// processor's own prefetcher, memory and arithmetic take turns.
template <class T>
SGO_INLINE void fetch_ahead(const T* values, i64 count) {
  const u64 first = reinterpret_cast<u64>(values) + kFetchDistance;
  for (i64 at = 0; at < min<i64>(count * sizeof(T), kFetchDistance); at += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const void*>(first + at));
}

template <class W>
struct Term {
  const W* samples;
  W weight;
};

// Reads each term's samples from `shift` on. Does nothing and returns false if `length` is less
// than kVectors vectors.
template <int kBytes, int kVectors, class W>
SGO_INLINE bool weighted_sum_in(W* out, i64 length, const Term<W>* terms, i64 count,
                                i64 shift = 0) {
  typedef W Vector __attribute__((vector_size(kBytes), aligned(sizeof(W)), may_alias));
  constexpr i64 kBlock = kVectors * kBytes / sizeof(W);
  if (length < kBlock) return false;
  for (i64 next = 0; next < length; next += kBlock) {
    const i64 at = min(next, length - kBlock);  // the last block overlaps the one before
    Vector sums[kVectors] = {};
    for (i64 t = 0; t < count; t++) {
      const Vector* const samples =
          reinterpret_cast<const Vector*>(terms[t].samples + (shift + at));
      for (int v = 0; v < kVectors; v++) sums[v] += terms[t].weight * samples[v];
    }
    for (int v = 0; v < kVectors; v++) reinterpret_cast<Vector*>(out + at)[v] = sums[v];
  }
  return true;
}

template <class W>
void weighted_sum(W* out, i64 length, const Term<W>* terms, i64 count) {
  weighted_sum_in<kVectorBytes, 8>(out, length, terms, count) ||
      weighted_sum_in<kVectorBytes, 2>(out, length, terms, count) ||
      weighted_sum_in<16, 1>(out, length, terms, count) ||
      weighted_sum_in<sizeof(W), 1>(out, length, terms, count);
}

// A row whose pixel p lies at place p / count of part p % count. A pixel is `lanes` values.
struct Phases {
  i64 count, length, lanes;

  i64 offset(i64 pixel) const { return (pixel % count * length + pixel / count) * lanes; }
  i64 size() const { return count * length * lanes; }

  // Between a plain row of `pixels` pixels and one in phases.
  template <bool kSplit, class W>
  void copy(const W* __restrict from, W* __restrict to, i64 pixels) const {
    const auto run = [&](i64 parts, i64 values) __attribute__((always_inline)) {
      const auto move = [&](i64 place, i64 part) __attribute__((always_inline)) {
        const i64 plain = (place * parts + part) * values, split = (part * length + place) * values;
        for (i64 v = 0; v < values; v++)
          to[(kSplit ? split : plain) + v] = from[(kSplit ? plain : split) + v];
      };
      const i64 whole = pixels / parts;
      for (i64 place = 0; place < whole; place++)
        for (i64 part = 0; part < parts; part++) move(place, part);
      for (i64 part = 0; part < pixels % parts; part++) move(whole, part);
    };
    // With constants the compiler turns the loop into shuffles.
    if (lanes == 1 && count == 2)
      run(2, 1);
    else if (lanes == 1 && count == 4)
      run(4, 1);
    else
      run(count, lanes);
  }
};

struct Extent {
  i32 height, width;
};

// One pass of a full filter, which keeps the input rows that the next outputs need again.
template <class W>
class Pass {
 public:
  Pass(Scratch& scratch, const Filter& filter, W gain, Axis x, Axis y, Extent in, i32 out_width,
       i64 lanes)
      : x_(x), y_(y), in_height_(in.height), out_width_(out_width) {
    i32 common = x.up;
    for (i32 rest = x.down; rest;) {
      const i32 next = common % rest;
      common = rest, rest = next;
    }
    left_ = max(0, -x.first_input(0));
    pixels_ = i64(left_) + max(in.width, x.last_input(out_width - 1) + 1);
    const i64 in_phases = min<i64>(x.down / common, pixels_),
              out_phases = min(x.up / common, out_width);
    in_ = {in_phases, divide_up(pixels_, in_phases), lanes};
    out_ = {out_phases, divide_up<i64>(out_width, out_phases), lanes};
    slots_ = divide_up(y.taps, y.up);
    taps_per_phase_ = divide_up(x.taps, x.up);

    taps_ = scratch.take<W>(i64(x.taps) * y.taps);
    rows_ = scratch.take<W>(slots_ * in_.size());
    row_in_slot_ = scratch.take<i32>(slots_);
    sources_ = scratch.take<const W*>(slots_);
    plain_ = scratch.take<W>(in_.count > 1 ? pixels_ * lanes : 0);
    split_ = scratch.take<W>(out_.count > 1 ? out_.size() : 0);
    terms_ = scratch.take<Term<W>>(i64(slots_) * taps_per_phase_);
    offsets_ = scratch.take<i64>(out_.count * taps_per_phase_);
    first_taps_ = scratch.take<i32>(out_.count);
    if (scratch.has_failed()) return;

    for (i32 j = 0; j < x.taps * y.taps; j++) taps_[j] = tap<W>(filter, j, x.taps * y.taps) * gain;
    for (i32 phase = 0; phase < out_.count; phase++) {
      const i32 first = x.first_input(phase);
      first_taps_[phase] = x.tap_for(phase, first);
      for (i32 k = 0; k < taps_per_phase_; k++)
        offsets_[i64(phase) * taps_per_phase_ + k] = in_.offset(i64(left_) + first + k);
    }
  }

  void start_plane() {
    for (i32 slot = 0; slot < slots_; slot++) row_in_slot_[slot] = -1;
  }

  // source(row, into) writes an input row.
  template <class Source>
  void write_row(i32 row, W* out, Source source) {
    const i32 first = max(y_.first_input(row), 0);
    const i32 count = min(y_.last_input(row), in_height_ - 1) - first + 1;
    for (i32 i = 0, slot = first % slots_; i < count;
         i++, slot = slot + 1 < slots_ ? slot + 1 : 0) {
      W* const kept = rows_ + slot * in_.size();
      sources_[i] = kept;
      if (row_in_slot_[slot] == first + i) continue;
      row_in_slot_[slot] = first + i;
      source(first + i, (in_.count > 1 ? plain_ : kept) + left_ * in_.lanes);
      if (in_.count > 1) in_.copy<true>(plain_, kept, pixels_);
    }
    combine(out, y_.tap_for(row, first), count);
  }

 private:
  void combine(W* out, i32 first_tap_row, i32 rows) {
    const i64 full_phases = out_width_ - (out_.length - 1) * out_.count;
    for (i64 phase = 0; phase < out_.count; phase++) {
      i64 count = 0;
      for (i32 i = 0; i < rows; i++) {
        const W* const taps = taps_ + i64(first_tap_row + i * y_.up) * x_.taps;
        const i64* offset = offsets_ + phase * taps_per_phase_;
        for (i32 j = first_taps_[phase]; j < x_.taps; j += x_.up)
          terms_[count++] = {sources_[i] + *offset++, taps[j]};
      }
      W* const into = out_.count > 1 ? split_ + phase * out_.length * out_.lanes : out;
      weighted_sum(into, (out_.length - (phase >= full_phases)) * out_.lanes, terms_, count);
    }
    if (out_.count > 1) out_.copy<false>(split_, out, out_width_);
  }

  Axis x_, y_;
  i32 in_height_, out_width_, slots_, taps_per_phase_;
  i32 left_;    // zero pixels before an input row
  i64 pixels_;  // of an input row, with the zeros on both sides
  Phases in_, out_;
  W *taps_, *rows_, *plain_, *split_;
  const W** sources_;
  Term<W>* terms_;
  i64* offsets_;
  i32 *row_in_slot_, *first_taps_;
};

// upfirdn2d as one pass, or two for a separable filter. The horizontal one, which is dearer, is put
// on the side with fewer rows.
template <class W>
class Resampler {
 public:
  Resampler(Scratch& scratch, const Filter& filter, W gain, Axis x, Axis y, Extent in,
            i32 out_width, i64 lanes)
      : is_separable_(filter.is_separable),
        first_(scratch, filter, gain, in_first(x, y.up >= y.down), in_first(y, y.up < y.down), in,
               middle_width(y, in, out_width), lanes),
        second_(scratch, is_separable_ ? filter : Filter(), 1, in_second(x, y.up < y.down),
                in_second(y, y.up >= y.down),
                {y.up >= y.down ? in.height : kAnyHeight, middle_width(y, in, out_width)},
                out_width, is_separable_ ? lanes : 0) {}

  void start_plane() {
    first_.start_plane();
    second_.start_plane();
  }

  template <class Source>
  void write_row(i32 row, W* out, Source source) {
    if (!is_separable_) return first_.write_row(row, out, source);
    second_.write_row(row, out,
                      [&](i32 middle, W* into) { first_.write_row(middle, into, source); });
  }

 private:
  static constexpr i32 kAnyHeight = 0x7fffffff;

  static Axis identity() { return {1, 1, 0, 1}; }
  Axis in_first(Axis axis, bool is_its_turn) const {
    return !is_separable_ || is_its_turn ? axis : identity();
  }
  Axis in_second(Axis axis, bool is_its_turn) const {
    return is_separable_ && is_its_turn ? axis : identity();
  }
  i32 middle_width(Axis y, Extent in, i32 out_width) const {
    return !is_separable_ || y.up >= y.down ? out_width : in.width;
  }

  bool is_separable_;
  Pass<W> first_, second_;
};

// Widens `count` values, `stride` apart, and adds `bias`.
template <class T>
void read_values(Wide<T>* __restrict to, const T* from, i64 count, i64 stride, Wide<T> bias) {
  if (stride == 1) {
    fetch_ahead(from, count);
    for (i64 i = 0; i < count; i++) to[i] = widen(from[i]) + bias;
  } else {
    for (i64 i = 0; i < count; i++) to[i] = widen(from[i * stride]) + bias;
  }
}

// Lets write(into) fill `count` values of a result, `stride` apart; through `buffer` if need be.
template <class T, class Write>
void write_values(T* to, i64 count, i64 stride, Wide<T>* buffer, Write write) {
  const bool is_direct = kIsSame<T, Wide<T>> && stride == 1;
  if (stride == 1) fetch_ahead(to, count);
  write(is_direct ? reinterpret_cast<Wide<T>*>(to) : buffer);
  if (is_direct) return;
  if (stride == 1)
    for (i64 i = 0; i < count; i++) to[i] = narrow<T>(buffer[i]);
  else
    for (i64 i = 0; i < count; i++) to[i * stride] = narrow<T>(buffer[i]);
}

SGO_INLINE i64 elements_of(const Tensor& t) { return t.batch * t.channels * t.height * t.width; }

// Splits planes into bands of rows where there are too few to keep the threads busy.
struct Bands {
  static constexpr i64 kTasksPerThread = 4;

  Bands(i64 planes, i64 plane_height, i32 threads) : height(plane_height) {
    rows = divide_up(height, threads > 1 ? divide_up(threads * kTasksPerThread, planes) : 1);
    per_plane = divide_up(height, rows);
    tasks = planes * per_plane;
  }
  i64 plane(i64 task) const { return task / per_plane; }
  i32 begin(i64 task) const { return i32(task % per_plane * rows); }
  i32 end(i64 task) const { return i32(min(begin(task) + rows, height)); }

  i64 height, rows, per_plane, tasks;
};

}  // namespace sgo::SGO_ISA
