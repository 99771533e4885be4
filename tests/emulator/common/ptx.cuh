// The twin of csrc/common/ptx.cuh: what each instruction does, by the PTX manual, in plain C++.
#pragma once

#include "common/base.h"

namespace sgo::ptx {

template <class T>
T& shared_memory() {
  return *static_cast<T*>(emulator::shared_memory(sizeof(T)));
}

template <class T>
T* advance(T* address, i32 count, i32 bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<u64>(address) + i64(count) * bytes);
}

template <class T>
void load_if(bool condition, T& into, const void* from) {
  if (condition) into = *emulator::aligned(static_cast<const T*>(from));
}

inline void prefetch(const void*) {}

template <class T>
void store_if(bool condition, void* to, T value) {
  if (condition) *emulator::aligned(static_cast<T*>(to)) = value;
}

// A 16-bit format with this many bits after the point.
template <int kFraction>
struct Format {
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;
  static constexpr u16 kInfinity = 0x7fff >> kFraction << kFraction;

  static float to_float(u16 bits) {
    const int exponent = (bits & 0x7fff) >> kFraction, fraction = bits % (1 << kFraction);
    const float size = (bits & kInfinity) == kInfinity ? (fraction ? NAN : INFINITY)
                       : exponent
                           ? ldexpf(fraction + (1 << kFraction), exponent - kBias - kFraction)
                           : ldexpf(fraction, 1 - kBias - kFraction);
    return bits >> 15 ? -size : size;
  }

  static u16 from_double(double value) {
    if (isnan(value)) return 0x7fff;
    const u16 sign = signbit(value) ? 0x8000 : 0;
    if (isinf(value) || value == 0) return sign | (value ? kInfinity : 0);
    const int exponent = max(ilogb(value), 1 - kBias);
    const i64 bits =
        (i64(exponent + kBias - 1) << kFraction) + llrint(ldexp(fabs(value), kFraction - exponent));
    return sign | min<i64>(bits, kInfinity);
  }
};

inline float float16_to_float(u16 bits) { return Format<10>::to_float(bits); }
inline u16 float_to_float16(float value) { return Format<10>::from_double(value); }
inline u16 float_to_bfloat16(float value) { return Format<7>::from_double(value); }
inline float float16_of_pair(u32 pair, int half) { return float16_to_float(pair >> 16 * half); }
inline float limit(float value, float bound) {
  return isnan(value) ? value : copysignf(fminf(fabsf(value), bound), value);
}

template <class F>
struct PairsOf {
  static float half_of(u32 pair, int half) { return F::to_float(pair >> 16 * half); }
  template <class Function>
  static u32 each(Function function) {
    return pack(function(0), function(1));
  }

  static u32 pack(double low, double high) {
    return F::from_double(low) | u32(F::from_double(high)) << 16;
  }
  static u32 fma(u32 a, u32 b, u32 c) {
    return each([&](int h) { return double(half_of(a, h)) * half_of(b, h) + half_of(c, h); });
  }
  static u32 max(u32 a, u32 b) {
    return each([&](int h) {
      const float x = half_of(a, h), y = half_of(b, h);
      return isnan(x) || x > y ? x : y;
    });
  }
  static u32 abs(u32 a) { return a & 0x7fff7fffu; }
  static u32 limit(u32 a, u32 bound) {
    return each([&](int h) { return ptx::limit(half_of(a, h), half_of(bound, h)); });
  }

  static void mma(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    struct Operands {
      float a[4][2], b[2][2];
    } own;
    for (int h = 0; h < 2; h++) {
      for (int r = 0; r < 4; r++) own.a[r][h] = half_of(a[r], h);
      own.b[0][h] = half_of(b0, h), own.b[1][h] = half_of(b1, h);
    }
    const Operands* const lanes = emulator::gather(own);
    const int g = emulator::thread() % 32 / 4, t = emulator::thread() % 4;
    for (int i = 0; i < 4; i++)
      for (int k = 0; k < 16; k++)
        sum[i] += lanes[4 * g + k % 8 / 2].a[i / 2 + k / 8 * 2][k % 2] *
                  lanes[4 * (2 * t + i % 2) + k % 8 / 2].b[k / 8][k % 2];
  }
};
using Float16Pairs = PairsOf<Format<10>>;
using BFloat16Pairs = PairsOf<Format<7>>;

inline void mma_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  const auto cut = [](u32 bits) { return bit_cast<float>(bits & ~0x1fffu); };
  const struct Operands {
    float a[4], b[2];
  } own{{cut(a[0]), cut(a[1]), cut(a[2]), cut(a[3])}, {cut(b0), cut(b1)}};
  const Operands* const lanes = emulator::gather(own);
  const int g = emulator::thread() % 32 / 4, t = emulator::thread() % 4;
  for (int i = 0; i < 4; i++)
    for (int k = 0; k < 8; k++)
      sum[i] +=
          lanes[4 * g + k % 4].a[i / 2 + k / 4 * 2] * lanes[4 * (2 * t + i % 2) + k % 4].b[k / 4];
}

// A copy lands only when it is waited for, and spoils its target until then. Turing's land at once.
struct Copy {
  u32* to;
  u32 value;
  int group;
};
inline struct {
  Copy copies[256];
  int count, groups;
} pending[emulator::kMaxThreads];

inline void copy_async(u32* to, i32 index, const void* from) {
  auto& own = pending[emulator::thread()];
  to[index] = *emulator::aligned(static_cast<const u32*>(from));
  if (__CUDA_ARCH__ < 800) return;
  own.copies[own.count++] = {to + index, to[index], own.groups};
  to[index] = ~0u;
}

template <int kBytes>
void copy_or_clear(u32* to, i32 index, const void* from, bool is_wanted, bool is_made = true) {
  if (!is_made) return;
  if ((reinterpret_cast<u64>(to + index) | (is_wanted ? reinterpret_cast<u64>(from) : 0)) % kBytes)
    emulator::fault("misaligned copy");
  static const u32 kZeros[kBytes / 4] = {};
  for (int i = 0; i < kBytes / 4; i++)
    copy_async(to, index + i, (is_wanted ? static_cast<const u32*>(from) : kZeros) + i);
}

inline void end_copy_group() { pending[emulator::thread()].groups++; }

template <int kLatest>
void wait_for_groups_but() {
  auto& own = pending[emulator::thread()];
  int left = 0;
  for (int i = 0; i < own.count; i++) {
    const Copy& copy = own.copies[i];
    if (copy.group < own.groups - kLatest)
      *copy.to = copy.value;
    else
      own.copies[left++] = copy;
  }
  own.count = left;
}

inline void wait_for_copies() {
  end_copy_group();
  wait_for_groups_but<0>();
}

inline void load_either_way(u32 (&into)[4], const void* row, bool is_transposed) {
  const auto bytes =
      static_cast<const char*>(row) - static_cast<const char*>(emulator::shared_memory(0));
  emulator::shared_memory(bytes + sizeof(uint4));
  const auto rows = reinterpret_cast<const u16(*)[8]>(
      emulator::gather(*emulator::aligned(static_cast<const uint4*>(row))));
  const int g = emulator::thread() % 32 / 4, t = emulator::thread() % 4;
  for (int m = 0; m < 4; m++) {
    const auto at = [&](int k) { return is_transposed ? rows[8 * m + k][g] : rows[8 * m + g][k]; };
    into[m] = at(2 * t) | u32(at(2 * t + 1)) << 16;
  }
}
inline void load_matrices(u32 (&into)[4], const void* row) { load_either_way(into, row, false); }
inline void load_transposed_matrices(u32 (&into)[4], const void* row) {
  load_either_way(into, row, true);
}

inline i32 weigh_signs(u32 first, u32 second, u32 weights, i32 sum) {
  for (int i = 0; i < 4; i++)
    if ((i < 2 ? first : second) >> (i % 2 * 16 + 15) & 1)
      sum -= static_cast<signed char>(weights >> 8 * i);
  return sum;
}

}  // namespace sgo::ptx
