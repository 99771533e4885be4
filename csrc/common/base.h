// Fixed-width integers and small arithmetic, for host and device code alike. NVRTC has no headers.
#pragma once

#ifdef __CUDACC_RTC__
#define SGO_DEVICE_CODE
#define SGO_INLINE __forceinline__
#else
// Always inlined, so that the linker can't pick an AVX2 copy for a baseline caller.
#define SGO_INLINE inline __attribute__((always_inline))
#endif

namespace sgo {

using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

template <class T>
SGO_INLINE constexpr T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
SGO_INLINE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

// For a >= 0.
template <class T>
SGO_INLINE constexpr T divide_up(T a, T b) {
  return (a + b - 1) / b;
}
template <class T>
SGO_INLINE constexpr T round_up(T a, T b) {
  return divide_up(a, b) * b;
}

// For a of either sign.
SGO_INLINE constexpr i32 floor_divide(i32 a, i32 b) { return a / b - (a % b < 0); }
SGO_INLINE constexpr i32 ceil_divide(i32 a, i32 b) { return a / b + (a % b > 0); }
SGO_INLINE constexpr i32 modulo(i32 a, i32 b) { return a - floor_divide(a, b) * b; }

// 0 <= index < size
SGO_INLINE constexpr bool is_inside(i32 index, i32 size) { return u32(index) < u32(size); }

template <class To, class From>
SGO_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "sizes differ");
  To to;
#ifdef __CUDACC_RTC__
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

}  // namespace sgo
