// The copies that the backward pass reads in place of the small tensors. See KeepCall in call.h.
#pragma once

#include "modulated_conv2d/weights.h"

namespace sgo {

constexpr int kKeptPerThread = 8;

// Calls body(piece, its first index among the kept), and returns how many are kept.
template <class Body>
SGO_INLINE i64 for_pieces(const KeepCall& call, Body body) {
  i64 first = 0;
  const auto take = [&](const Piece& piece) { body(piece, first), first += piece.count; };
  take(call.noise), take(call.weight), take(call.styles), take(call.b);
  take(call.input_gain), take(call.noise_gain), take(call.f);
  return first;
}

// Copies kKeptPerThread of the kept values, `step` apart.
template <class W>
SGO_INLINE void keep_values(const KeepCall& call, i64 index, i32 step) {
  W values[kKeptPerThread] = {};
  const i64 count = for_pieces(call, [&](const Piece& piece, i64 first) {
    SGO_UNROLL_BY(kKeptPerThread)
    for (int i = 0; i < kKeptPerThread; i++) {
      const i64 own = index + i * step - first;
      if (u64(own) < u64(piece.count))
        values[i] = read_only(reinterpret_cast<const W*>(piece.data) + own);
    }
  });
  SGO_UNROLL_BY(kKeptPerThread)
  for (int i = 0; i < kKeptPerThread; i++)
    if (index + i * step < count) reinterpret_cast<W*>(call.kept)[index + i * step] = values[i];
}

}  // namespace sgo
