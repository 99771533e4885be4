// Wide and guarded loads and stores, with the conversions between element types that go with them.
#pragma once

#include "common/device.cuh"

namespace sgo {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T at[kCount];
};

template <int kBytes>
struct Bits;
template <>
struct Bits<1> {
  using Type = u8;
};
template <>
struct Bits<2> {
  using Type = u16;
};
template <>
struct Bits<4> {
  using Type = u32;
};
template <>
struct Bits<8> {
  using Type = uint2;
};
template <>
struct Bits<16> {
  using Type = uint4;
};

// A load, in one instruction, of global memory that the kernel does not write.
template <class T>
SGO_INLINE T load(const T* address) {
  return bit_cast<T>(__ldg(reinterpret_cast<const typename Bits<sizeof(T)>::Type*>(address)));
}

// A store to global memory in one instruction.
template <class T>
SGO_INLINE void store(T* address, T value) {
  using Type = typename Bits<sizeof(T)>::Type;
  *reinterpret_cast<Type*>(address) = bit_cast<Type>(value);
}

// Zero, and no access, if `condition` is zero.
template <class T>
SGO_INLINE T load_if(u32 condition, const T* address) {
  typename Bits<sizeof(T)>::Type bits = {};
  ptx::load_if(condition, bits, address);
  return bit_cast<T>(bits);
}

template <class T>
SGO_INLINE void store_if(u32 condition, T* address, T value) {
  ptx::store_if(condition, address, bit_cast<typename Bits<sizeof(T)>::Type>(value));
}

// An element of a tensor whose strides pass has_short_strides.
template <class T>
struct Cursor {
  T* address;
  i32 row_bytes, column_bytes;

  SGO_INLINE Cursor(const Tensor& tensor, u32 image, u32 channel)
      : address(plane_of<T>(tensor, image, channel)),
        row_bytes(i32(tensor.row_stride) * sizeof(T)),
        column_bytes(i32(tensor.column_stride) * sizeof(T)) {}

  SGO_INLINE Cursor(T* first, i32 row_step)
      : address(first), row_bytes(row_step), column_bytes(sizeof(T)) {}

  SGO_INLINE Cursor down(i32 rows) const { return moved(rows, row_bytes); }
  SGO_INLINE Cursor right(i32 columns) const { return moved(columns, column_bytes); }
  template <class Other>
  SGO_INLINE Other* as() const {
    return reinterpret_cast<Other*>(address);
  }

 private:
  SGO_INLINE Cursor moved(i32 count, i32 bytes) const {
    Cursor other = *this;
    other.address = ptx::advance(address, count, bytes);
    return other;
  }
};

SGO_INLINE bool is_aligned(const void* address, u32 bytes) {
  return u32(reinterpret_cast<u64>(address)) % bytes == 0;
}

template <class T>
SGO_INLINE float widen_half_of(u32 pair, int half) {
  if constexpr (kIsSame<T, Float16>)
    return ptx::float16_of_pair(pair, half);
  else
    return bit_cast<float>(half ? pair & 0xffff0000u : pair << 16);
}

template <class T, int kCount>
SGO_INLINE void widen_all(Wide<T> (&values)[kCount], Vector<T, kCount> vector) {
  if constexpr (sizeof(T) == 2 && kCount > 1) {
    const auto pairs = bit_cast<Vector<u32, kCount / 2>>(vector);
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) values[i] = widen_half_of<T>(pairs.at[i / 2], i % 2);
  } else {
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) values[i] = widen(vector.at[i]);
  }
}

#if __CUDA_ARCH__ >= 750
template <class T>
struct Pairs;
template <>
struct Pairs<Float16> : ptx::Float16Pairs {};
#endif
#if __CUDA_ARCH__ >= 800
template <>
struct Pairs<BFloat16> : ptx::BFloat16Pairs {};
#endif

template <class T>
SGO_INLINE u32 narrow_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  return Pairs<T>::pack(low, high);
#else
  return narrow<T>(low).bits | u32(narrow<T>(high).bits) << 16;
#endif
}

template <class T, int kCount>
SGO_INLINE Vector<T, kCount> narrow_all(const Wide<T> (&values)[kCount]) {
  if constexpr (sizeof(T) == 2 && kCount > 1) {
    Vector<u32, kCount / 2> pairs;
    SGO_UNROLL
    for (int i = 0; i < kCount / 2; i++)
      pairs.at[i] = narrow_pair<T>(values[2 * i], values[2 * i + 1]);
    return bit_cast<Vector<T, kCount>>(pairs);
  } else {
    Vector<T, kCount> vector;
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) vector.at[i] = narrow<T>(values[i]);
    return vector;
  }
}

// Loads rows `top` and on of a column `height` long, plus a bias; rows outside it are zero.
template <class T, int kCount>
SGO_INLINE void load_column(float (&values)[kCount], Cursor<const T> first, i32 top, i32 height,
                            float bias = -0.0f) {
  T raw[kCount];
  SGO_UNROLL
  for (int i = 0; i < kCount; i++)
    raw[i] = load_if(is_inside(top + i, height), first.down(i).address);
  SGO_UNROLL
  for (int i = 0; i < kCount; i++)
    values[i] = widen(raw[i]) + (is_inside(top + i, height) ? bias : -0.0f);
}

// A bit for each of `count` positions, from `first` on, that lies in [0, size).
SGO_INLINE u32 inside_bits(i32 first, i32 count, i32 size) {
  const auto below = [&](i32 end) { return (1u << min(max(end, 0), count)) - 1; };
  return below(size - first) & ~below(-first);
}

// Stores those of kCount columns that `wanted` has a bit for, in as few pieces as alignment allows.
template <class T, int kCount>
SGO_INLINE void store_columns(Cursor<T> first, u32 wanted, const float (&values)[kCount],
                              bool are_adjacent) {
  const Vector<T, kCount> vector = narrow_all<T>(values);
  const auto store_pair = [&](int i) {
    store_if(true, reinterpret_cast<Vector<T, 2>*>(first.address + i),
             {{vector.at[i], vector.at[i + 1]}});
  };
  const bool is_whole = are_adjacent && wanted == (1u << kCount) - 1;
  if (is_whole && is_aligned(first.address, sizeof vector)) {
    store_if(true, first.template as<Vector<T, kCount>>(), vector);
  } else if (kCount > 2 && is_whole && is_aligned(first.address, 2 * sizeof(T))) {
    SGO_UNROLL
    for (int i = 0; i < kCount; i += 2) store_pair(i);
  } else if (kCount > 2 && is_whole) {
    store_if(true, first.address, vector.at[0]);
    SGO_UNROLL
    for (int i = 1; i + 1 < kCount; i += 2) store_pair(i);
    store_if(true, first.address + kCount - 1, vector.at[kCount - 1]);
  } else {
    SGO_UNROLL
    for (int i = 0; i < kCount; i++)
      store_if(wanted & 1u << i, are_adjacent ? first.address + i : first.right(i).address,
               vector.at[i]);
  }
}

// Copies floats from or to shared memory, kWidth at a time; the address is aligned for that.
template <int kWidth, int kCount>
SGO_INLINE void read_shared(float (&values)[kCount], const float* from) {
  SGO_UNROLL
  for (int i = 0; i < kCount; i += kWidth) {
    const auto vector = *reinterpret_cast<const Vector<float, kWidth>*>(from + i);
    SGO_UNROLL
    for (int k = 0; k < kWidth; k++) values[i + k] = vector.at[k];
  }
}

template <int kWidth, int kCount>
SGO_INLINE void write_shared(float* to, const float (&values)[kCount]) {
  SGO_UNROLL
  for (int i = 0; i < kCount; i += kWidth) {
    Vector<float, kWidth> vector;
    SGO_UNROLL
    for (int k = 0; k < kWidth; k++) vector.at[k] = values[i + k];
    *reinterpret_cast<Vector<float, kWidth>*>(to + i) = vector;
  }
}

}  // namespace sgo
