// The inline PTX, but for that of hopper.cuh. It takes the place of CUDA's headers, so every NVRTC
// compiles it alike. tests/emulator has a twin of this file, which runs the kernels on a CPU.
#pragma once

#include "common/base.h"

namespace sgo::ptx {

// The block's dynamic shared memory, whose size the launcher gives.
template <class T>
SGO_INLINE T& shared_memory() {
  extern __shared__ uint4 memory[];
  return *reinterpret_cast<T*>(memory);
}

// advance, load_if and store_if keep a guarded access to three instructions. Given `if (c) v = p[i
// * stride]`, the compiler moves the whole 64-bit address calculation under the condition and
// repeats it each time.

// `address` plus count * bytes.
template <class T>
SGO_INLINE T* advance(T* address, i32 count, i32 bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(bytes));
  return address;
}

#define SGO_IF "{.reg .pred p; setp.ne.s32 p, %0, 0; @p "

// Leaves `into` as it is unless `condition` holds. For global memory that the kernel does not
// write.
SGO_INLINE void load_if(i32 condition, u16& into, const void* from) {
  asm("{.reg .pred p; setp.ne.s32 p, %1, 0; @p ld.global.nc.b16 %0, [%2];}"
      : "+h"(into)
      : "r"(condition), "l"(from));
}
SGO_INLINE void load_if(i32 condition, u32& into, const void* from) {
  asm("{.reg .pred p; setp.ne.s32 p, %1, 0; @p ld.global.nc.b32 %0, [%2];}"
      : "+r"(into)
      : "r"(condition), "l"(from));
}
SGO_INLINE void load_if(i32 condition, uint2& into, const void* from) {
  asm("{.reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global.nc.v2.b32 {%0, %1}, [%3];}"
      : "+r"(into.x), "+r"(into.y)
      : "r"(condition), "l"(from));
}
SGO_INLINE void load_if(i32 condition, uint4& into, const void* from) {
  asm("{.reg .pred p; setp.ne.s32 p, %4, 0; @p ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%5];}"
      : "+r"(into.x), "+r"(into.y), "+r"(into.z), "+r"(into.w)
      : "r"(condition), "l"(from));
}

// Starts to bring the line at `address` into the second-level cache.
SGO_INLINE void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// For global memory that the kernel does not read.
SGO_INLINE void store_if(i32 condition, void* to, u8 value) {
  asm volatile(SGO_IF "st.global.b8 [%1], %2;}" ::"r"(condition), "l"(to), "r"(u32(value)));
}
SGO_INLINE void store_if(i32 condition, void* to, u16 value) {
  asm volatile(SGO_IF "st.global.b16 [%1], %2;}" ::"r"(condition), "l"(to), "h"(value));
}
SGO_INLINE void store_if(i32 condition, void* to, u32 value) {
  asm volatile(SGO_IF "st.global.b32 [%1], %2;}" ::"r"(condition), "l"(to), "r"(value));
}
SGO_INLINE void store_if(i32 condition, void* to, uint2 value) {
  asm volatile(SGO_IF "st.global.v2.b32 [%1], {%2, %3};}" ::"r"(condition), "l"(to), "r"(value.x),
               "r"(value.y));
}
SGO_INLINE void store_if(i32 condition, void* to, uint4 value) {
  asm volatile(SGO_IF "st.global.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(condition), "l"(to),
               "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w));
}

SGO_INLINE float float16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

SGO_INLINE u16 float_to_float16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

SGO_INLINE float float16_of_pair(u32 pair, int half) {
  float low, high;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(low), "=f"(high)
      : "r"(pair));
  return half ? high : low;
}

#if __CUDA_ARCH__ >= 800

#if __CUDA_ARCH__ >= 860 && (__CUDACC_VER_MAJOR__ > 11 || __CUDACC_VER_MINOR__ >= 2)
#define SGO_LIMIT(type) "min.NaN.xorsign.abs." type " %0, %1, %2;"
#else
#define SGO_LIMIT(type) \
  "{.reg .b32 n; neg." type " n, %2; max.NaN." type " n, %1, n; min.NaN." type " %0, n, %2;}"
#endif

SGO_INLINE float limit(float value, float bound) {
  asm(SGO_LIMIT("f32") : "=f"(value) : "f"(value), "f"(bound));
  return value;
}

SGO_INLINE u16 float_to_bfloat16(float value) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Arithmetic on two 16-bit values in one register, the first in the low half. NaN stays NaN.
#define SGO_PAIRS(Name, type)                                                        \
  struct Name {                                                                      \
    static SGO_INLINE u32 pack(float low, float high) {                              \
      u32 pair;                                                                      \
      asm("cvt.rn." type "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));   \
      return pair;                                                                   \
    }                                                                                \
    static SGO_INLINE u32 fma(u32 a, u32 b, u32 c) {                                 \
      asm("fma.rn." type "x2 %0, %1, %2, %3;" : "=r"(a) : "r"(a), "r"(b), "r"(c));   \
      return a;                                                                      \
    }                                                                                \
    static SGO_INLINE u32 max(u32 a, u32 b) {                                        \
      asm("max.NaN." type "x2 %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b));              \
      return a;                                                                      \
    }                                                                                \
    static SGO_INLINE u32 abs(u32 a) {                                               \
      asm("abs." type "x2 %0, %1;" : "=r"(a) : "r"(a));                              \
      return a;                                                                      \
    }                                                                                \
    static SGO_INLINE u32 limit(u32 a, u32 bound) {                                  \
      asm(SGO_LIMIT(type "x2") : "=r"(a) : "r"(a), "r"(bound));                      \
      return a;                                                                      \
    }                                                                                \
    /* sum[16 x 8] += a[16 x 16] * b[16 x 8], spread over the warp */                \
    static SGO_INLINE void mma(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) { \
      asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                     \
          ".f32 "                                                                    \
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"          \
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                   \
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));           \
    }                                                                                \
  };
SGO_PAIRS(Float16Pairs, "f16")
SGO_PAIRS(BFloat16Pairs, "bf16")

// sum[16 x 8] += a[16 x 8] * b[8 x 8], spread over the warp. The operands' last 13 bits are
// dropped.
SGO_INLINE void mma_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Starts to copy a word from global memory to to[index] in shared memory. Kept apart like this, a
// constant index becomes part of the instruction.
SGO_INLINE void copy_async(u32* to, i32 index, const void* from) {
  const u32 address = u32(__cvta_generic_to_shared(to)) + index * i32(sizeof(u32));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(from) : "memory");
}

// The same for kBytes, which become zeros, with nothing read, unless `is_wanted`. Unless `is_made`,
// it does nothing at all, and that takes no branch.
template <int kBytes>
SGO_INLINE void copy_or_clear(u32* to, i32 index, const void* from, bool is_wanted,
                              i32 is_made = true) {
  const u32 address = u32(__cvta_generic_to_shared(to)) + index * i32(sizeof(u32));
  const u32 bytes = is_wanted ? kBytes : 0;
  if constexpr (kBytes == 16)
    asm volatile(SGO_IF "cp.async.cg.shared.global [%1], [%2], 16, %3;}" ::"r"(is_made),
                 "r"(address), "l"(from), "r"(bytes)
                 : "memory");
  else
    asm volatile(SGO_IF "cp.async.ca.shared.global [%1], [%2], 4, %3;}" ::"r"(is_made),
                 "r"(address), "l"(from), "r"(bytes)
                 : "memory");
}

// Waits for the copies that this thread started.
SGO_INLINE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Or it ends each group of copies, and waits for all groups but the latest few.
SGO_INLINE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kLatest>
SGO_INLINE void wait_for_groups_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLatest) : "memory");
}

#elif __CUDA_ARCH__ >= 750

// Turing has products of half the depth, and neither minimum nor maximum of pairs.
struct Float16Pairs {
  static SGO_INLINE u32 pack(float low, float high) {
    u32 pair;
    asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(pair)
        : "f"(low), "f"(high));
    return pair;
  }
  static SGO_INLINE u32 fma(u32 a, u32 b, u32 c) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
    return a;
  }
  // Only a's NaN stays.
  static SGO_INLINE u32 max(u32 a, u32 b) { return choose(is_less(a, b), b, a); }
  static SGO_INLINE u32 abs(u32 a) {
    asm("abs.f16x2 %0, %1;" : "=r"(a) : "r"(a));
    return a;
  }
  static SGO_INLINE u32 limit(u32 a, u32 bound) {
    return choose(is_less(bound, abs(a)), choose(0x80008000u, a, bound), a);
  }
  static SGO_INLINE void mma(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    half_mma(sum, a[0], a[1], b0);
    half_mma(sum, a[2], a[3], b1);
  }

 private:
  static SGO_INLINE u32 is_less(u32 a, u32 b) {
    asm("set.lt.u32.f16x2 %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b));
    return a;
  }
  static SGO_INLINE u32 choose(u32 mask, u32 where_set, u32 elsewhere) {
    asm("lop3.b32 %0, %1, %2, %3, 0xca;" : "=r"(mask) : "r"(mask), "r"(where_set), "r"(elsewhere));
    return mask;
  }
  static SGO_INLINE void half_mma(float (&sum)[4], u32 a0, u32 a1, u32 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a0), "r"(a1), "r"(b));
  }
};

// Templates name these in branches that are not compiled for Turing.
void copy_async(u32* to, i32 index, const void* from);
void mma_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1);

// Its copies pass through registers, and are complete at once.
template <int kBytes>
SGO_INLINE void copy_or_clear(u32* to, i32 index, const void* from, bool is_wanted,
                              i32 is_made = true) {
  if constexpr (kBytes == 16) {
    uint4 words = {};
    load_if(is_made && is_wanted, words, from);
    if (is_made) *reinterpret_cast<uint4*>(to + index) = words;
  } else {
    u32 word = 0;
    load_if(is_made && is_wanted, word, from);
    if (is_made) to[index] = word;
  }
}
SGO_INLINE void wait_for_copies() {}
SGO_INLINE void end_copy_group() {}
template <int kLatest>
SGO_INLINE void wait_for_groups_but() {}

#endif

#if __CUDA_ARCH__ >= 750

// Loads 8x8 matrices of 16-bit values. Lane 8m + r gives the address of row r of matrix m.
SGO_INLINE void load_matrices(u32 (&into)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3])
               : "r"(u32(__cvta_generic_to_shared(row)))
               : "memory");
}

SGO_INLINE void load_transposed_matrices(u32 (&into)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3])
               : "r"(u32(__cvta_generic_to_shared(row)))
               : "memory");
}

// For each of the four values in two pairs whose sign bit is set, subtracts the matching signed
// byte of `weights` from `sum`.
SGO_INLINE i32 weigh_signs(u32 first, u32 second, u32 weights, i32 sum) {
  asm("{.reg .b32 s; prmt.b32 s, %1, %2, 0xfdb9; dp4a.s32.s32 %0, s, %3, %4;}"
      : "=r"(sum)
      : "r"(first), "r"(second), "r"(weights), "r"(sum));
  return sum;
}

#endif  // __CUDA_ARCH__ >= 750

}  // namespace sgo::ptx
