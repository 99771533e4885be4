// Matrices spread over a warp, as the tensor cores take them. Lane 4g + t has `g` and `t` below.
#pragma once

#include "common/memory.cuh"

namespace sgo {

SGO_INLINE i32 lane() { return threadIdx.x % kWarpSize; }
SGO_INLINE i32 lane_g() { return lane() / 4; }
SGO_INLINE i32 lane_t() { return lane() % 4; }

template <class T>
SGO_INLINE u32 both(float value) {
  return Pairs<T>::pack(value, value);
}

// Adds minus zero, since sm_80 has no plain multiplication for bfloat16.
template <class T>
SGO_INLINE u32 times(u32 a, u32 b) {
  return Pairs<T>::fma(a, b, 0x80008000u);
}

// 16 x 16. Register r has row g + 8 * (r % 2), and columns 2t and 2t + 1, plus 8 * (r / 2).
struct Left {
  u32 r[4];

  // entry(row, column) gives the bits of a value.
  template <class Entry>
  static SGO_INLINE Left make(Entry entry) {
    Left m;
    SGO_UNROLL
    for (int r = 0; r < 4; r++) {
      const i32 row = lane_g() + r % 2 * 8, column = 2 * lane_t() + r / 2 * 8;
      m.r[r] = entry(row, column) | u32(entry(row, column + 1)) << 16;
    }
    return m;
  }
};

// 16 x 8. Register r has column g, and rows 2t and 2t + 1, plus 8 * r.
struct Right {
  u32 r[2];

  template <class Entry>
  static SGO_INLINE Right make(Entry entry) {
    Right m;
    SGO_UNROLL
    for (int r = 0; r < 2; r++) {
      const i32 row = 2 * lane_t() + r * 8;
      m.r[r] = entry(row, lane_g()) | u32(entry(row + 1, lane_g())) << 16;
    }
    return m;
  }
};

// 16 x 8 in float32. Rounded, it is half of a Left, so one product feeds the next in registers.
template <class T>
struct Product {
  float v[4] = {};

  SGO_INLINE void add(const Left& a, const Right& b) { Pairs<T>::mma(v, a.r, b.r[0], b.r[1]); }
  // Row g + 8 * half, columns 2t and 2t + 1.
  SGO_INLINE u32 rounded(int half, float scale = 1) const {
    return Pairs<T>::pack(v[2 * half] * scale, v[2 * half + 1] * scale);
  }
};

}  // namespace sgo
