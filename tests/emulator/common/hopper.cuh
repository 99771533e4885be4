// The twin of csrc/common/hopper.cuh.
#pragma once

#include "common/ptx.cuh"

namespace sgo::ptx {

class Barrier {
 public:
  void set_up(u32 arrivals) { expected = arrivals, arrived = rounds = 0; }
  void arrive() {
    emulator::note_progress();
    if (++arrived == expected) arrived = 0, rounds++;
  }
  void arrive_after_copies() { wait_for_copies(), arrive(); }
  void arrive_with_copy(void* to, const void* from, u32 bytes) {
    if ((reinterpret_cast<u64>(to) | reinterpret_cast<u64>(from) | bytes) % 16)
      emulator::fault("misaligned copy");
    memcpy(to, from, bytes), arrive();
  }
  void wait(u32 parity) {
    while (rounds % 2 == parity) emulator::pause();
  }

 private:
  u16 expected, arrived;
  u32 rounds;
};

inline void copy_part(u32* to, i32 index, const void* from, u32 bytes, bool is_made) {
  if (!is_made) return;
  if (bytes && reinterpret_cast<u64>(from) % 16) emulator::fault("misaligned copy");
  alignas(16) u32 words[4] = {};
  memcpy(words, from, bytes);
  copy_or_clear<16>(to, index, words, true);
}

template <int kCount>
void shrink_registers() {}
template <int kCount>
void grow_registers() {}

inline void wait_for_warpgroup(u32) { emulator::wait_for_warpgroup(); }

inline u32 swizzled(u32 column, u32 vector) { return vector ^ column % 8; }

template <bool kIsSwizzled>
struct Matrix {
  const u32* words;
  u32 offset = 0;

  explicit Matrix(const void* first) : words(static_cast<const u32*>(first)) {}
  Matrix after(u32 bytes) const {
    Matrix other = *this;
    other.offset += bytes / 4;
    return other;
  }
  // A lane's word of the first eight columns. The next eight are kToNextColumns further.
  static constexpr int kToNextColumns = kIsSwizzled ? 256 : 64;
  const u32* word(u32 lane, u32 half) const {
    if (!kIsSwizzled) return words + offset + 32 * half + lane;
    return words + lane / 4 * 32 + 4 * swizzled(lane / 4, offset / 4 + half) + lane % 4;
  }
};
using SharedMatrix = Matrix<false>;
using SwizzledMatrix = Matrix<true>;

inline void show_to_products() {}

// A product reads shared memory, and changes its sums, only when it is waited for.
struct StartedProduct {
  void (*add)(float (&)[4], const u32 (&)[4], u32, u32);
  float (*sums)[4];
  int eights, batch, to_next_columns;
  u32 a[4];
  const u32* b[2];
};
inline struct {
  StartedProduct products[32];
  int count, batches;
} started[emulator::kMaxThreads];

template <class T, int kEights, class Right>
void start_product(float (&sums)[kEights][4], const u32 (&a)[4], Right b) {
  auto& own = started[emulator::thread()];
  const auto add = sizeof(T) == 2 ? Float16Pairs::mma : mma_tf32;
  const u32 lane = emulator::thread() % 32;
  own.products[own.count++] = {add,
                               sums,
                               kEights,
                               own.batches,
                               Right::kToNextColumns,
                               {a[0], a[1], a[2], a[3]},
                               {b.word(lane, 0), b.word(lane, 1)}};
}

inline void begin_products() {}
inline void end_products() { started[emulator::thread()].batches++; }

template <int kLatest>
void wait_for_products_but() {
  auto& own = started[emulator::thread()];
  int left = 0;
  for (int i = 0; i < own.count; i++) {
    const StartedProduct& product = own.products[i];
    if (product.batch >= own.batches - kLatest) {
      own.products[left++] = product;
      continue;
    }
    for (int eight = 0; eight < product.eights; eight++) {
      const int at = product.to_next_columns * eight;
      product.add(product.sums[eight], product.a, product.b[0][at], product.b[1][at]);
    }
  }
  own.count = left;
}

template <class T>
void pin(T&) {}

}  // namespace sgo::ptx
