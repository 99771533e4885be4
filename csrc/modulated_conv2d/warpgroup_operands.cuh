// Makes the left operands of a warpgroup's products from planar rows in shared memory.
#pragma once

#include "common/hopper.cuh"
#include "modulated_conv2d/tile_products.cuh"

namespace sgo {

// A warp has 16 columns of a row, and each lane group two of them.
template <class T, bool kIsAligned, int kChannelWords>
class PixelOperands {
  static constexpr int kPerWord = 4 / sizeof(T);
  // A lane's four columns of half a chunk, by channel. With padding 1 they start within a pair.
  static constexpr int kFirst = kIsAligned && kPerWord == 2,
                       kWords = divide_up(kFirst + 4, kPerWord);
  using Words = u32[kPerWord][kWords];

 public:
  // Those of a chunk of channels, by horizontal tap. `at` is the lane's first word.
  static SGO_INLINE void make(u32 (&pixels)[3][4], const u32* at, bool is_before_row) {
    Words words[2];
    SGO_UNROLL
    for (int half = 0; half < 2; half++)
      read(words[half], at + half * kChunk<T> / 2 * kChannelWords, is_before_row);
    SGO_UNROLL
    for (int i = 0; i < 12; i++)
      ptx::pin(pixels[i / 4][i % 4] = operand(words[i % 4 / 2], i / 4 + i % 2, i % 2));
  }

 private:
  // Only the first word can hold the end of the row before.
  static SGO_INLINE void read(Words& words, const u32* at, bool is_before_row) {
    if constexpr (sizeof(T) == 4) {
      const auto middle = words_at<2>(at + 1);
      const u32 columns[4] = {at[0], middle.at[0], middle.at[1], at[3]};
      SGO_UNROLL
      for (int i = 0; i < 4; i++) words[0][i] = rounding_for_tf32(columns[i]);
    } else {
      SGO_UNROLL
      for (int i = 0; i < 2 * kWords; i++)
        words[i % 2][i / 2] = i < 2 && is_before_row ? 0 : at[i % 2 * 4 * kChannelWords + i / 2];
    }
  }

  // The middle columns are in two operands each, whose registers must be consecutive. Unless the
  // two look different, the assembler makes a copy of the operand for each product.
  static SGO_INLINE u32 operand(const Words& words, int column, bool is_second) {
    const int place = kFirst + column;
    const u32 a = words[0][place / kPerWord], b = words[kPerWord - 1][place / kPerWord];
    if constexpr (sizeof(T) == 4) return a | is_second;  // a bit that is not read
    if (is_second) return __byte_perm(b, a, place % 2 ? 0x3276 : 0x1054);
    return place % 2 ? high_halves(a, b) : low_halves(a, b);
  }
};

}  // namespace sgo
