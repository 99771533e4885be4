// The four element types. Arithmetic is done in Wide<T>, and a result is rounded once.
#pragma once

#include "api.h"
#ifdef __CUDACC_RTC__
#include "common/ptx.cuh"
#endif

namespace sgo {

struct Float16 {
  u16 bits;
};
struct BFloat16 {
  u16 bits;
};

SGO_INLINE float widen(float value) { return value; }
SGO_INLINE double widen(double value) { return value; }
SGO_INLINE float widen(BFloat16 value) { return bit_cast<float>(u32(value.bits) << 16); }

// The portable conversions have no branches, so that loops over them vectorise.
SGO_INLINE float widen(Float16 value) {
#ifdef __CUDACC_RTC__
  return ptx::float16_to_float(value.bits);
#else
  const u32 magnitude = value.bits & 0x7fffu;
  const u32 normal = (magnitude << 13) + (magnitude >= 0x7c00u ? 224u << 23 : 112u << 23);
  const u32 subnormal = bit_cast<u32>(float(i32(magnitude)) * 0x1p-24f);
  return bit_cast<float>((magnitude < 0x400u ? subnormal : normal) | (value.bits & 0x8000u) << 16);
#endif
}

template <class T>
using Wide = decltype(widen(T()));

template <class T>
SGO_INLINE T narrow(Wide<T> value) {
  return value;
}

template <>
SGO_INLINE Float16 narrow<Float16>(float value) {
#ifdef __CUDACC_RTC__
  return {ptx::float_to_float16(value)};
#else
  const u32 bits = bit_cast<u32>(value), magnitude = bits & 0x7fffffffu;
  const u32 normal = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is worth 2^-24, so the addition does the rounding.
  const u32 subnormal = bit_cast<u32>(bit_cast<float>(magnitude) + 0.5f) - bit_cast<u32>(0.5f);
  const u32 finite = magnitude < 113u << 23 ? subnormal : min(normal, 0x7c00u);
  return {u16((magnitude > 0x7f800000u ? 0x7e00u : finite) | (bits >> 16 & 0x8000u))};
#endif
}

template <>
SGO_INLINE BFloat16 narrow<BFloat16>(float value) {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
  return {ptx::float_to_bfloat16(value)};
#else
  const u32 bits = bit_cast<u32>(value);
  return {u16(value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16)};
#endif
}

SGO_INLINE float magnitude(float value) {
#ifdef __CUDACC_RTC__
  return fabsf(value);
#else
  return __builtin_fabsf(value);
#endif
}
SGO_INLINE double magnitude(double value) { return value < 0 ? -value : value; }

// Limits to [-bound, bound]; NaN stays NaN.
template <class W>
SGO_INLINE W limit(W value, W bound) {
  value = value > bound ? bound : value;
  return value < -bound ? -bound : value;
}
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
SGO_INLINE float limit(float value, float bound) { return ptx::limit(value, bound); }
#endif

SGO_INLINE constexpr i32 size_of(Dtype dtype) {
  return dtype == kFloat64 ? 8 : dtype == kFloat32 ? 4 : 2;
}

// Calls `function` with a value of the dtype's type.
template <class Function>
SGO_INLINE auto with_type(Dtype dtype, Function function) {
  if (dtype == kFloat16) return function(Float16());
  if (dtype == kBFloat16) return function(BFloat16());
  if (dtype == kFloat32) return function(float());
  return function(double());
}

}  // namespace sgo

// Instantiate a kernel for several dtypes: MACRO(type, the suffix of the kernel's name).
#define SGO_FOR_FLOAT16(MACRO) MACRO(sgo::Float16, f16)
#define SGO_FOR_16_BIT(MACRO) SGO_FOR_FLOAT16(MACRO) MACRO(sgo::BFloat16, bf16)
#define SGO_FOR_UP_TO_32_BIT(MACRO) SGO_FOR_16_BIT(MACRO) MACRO(float, f32)
#define SGO_FOR_ALL_DTYPES(MACRO) SGO_FOR_UP_TO_32_BIT(MACRO) MACRO(double, f64)
