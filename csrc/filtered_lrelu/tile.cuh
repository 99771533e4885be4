// Where a block's tile lies. All kernels of filtered_lrelu split the result into such tiles.
#pragma once

#include "common/memory.cuh"
#include "filtered_lrelu/params.h"

namespace sgo {

struct Tile {
  u32 image, channel;
  i32 left, top, width, height;  // in outputs, cut to the result
  i32 sample_left, sample_top;
  // Tiles overlap in samples, but each part of the signs has one writer. Ends are exclusive.
  i32 owned_right, owned_bottom;

  SGO_INLINE Tile(const FilteredLreluParams& p, u32 index) {
    const FilteredLreluCall& call = p.call;
    const Place at = locate(index, p.tiling);
    image = at.image, channel = at.channel;
    left = at.column * p.tile_width, top = at.row * p.tile_height;
    width = min(p.tile_width, call.y.width - left);
    height = min(p.tile_height, call.y.height - top);
    sample_left = left * call.down, sample_top = top * call.down;
    owned_right = left + width == call.y.width ? call.sign_words * kSamplesPerWord
                                               : (left + width) * call.down;
    owned_bottom = top + height == call.y.height ? call.sign_rows : (top + height) * call.down;
  }

  template <class T>
  SGO_INLINE T* plane(const Tensor& tensor) const {
    return plane_of<T>(tensor, image, channel);
  }

  template <class T>
  SGO_INLINE Cursor<T> cursor(const Tensor& tensor, i32 column, i32 row) const {
    return Cursor<T>(tensor, image, channel).right(column).down(row);
  }

  template <class T>
  SGO_INLINE Wide<T> bias(const FilteredLreluCall& call) const {
    if (!call.bias) return 0;
    if (sizeof(T) == 2 && call.bias_is_wide)
      return load(reinterpret_cast<const Wide<T>*>(call.bias) + channel);
    return widen(load(reinterpret_cast<const T*>(call.bias) + channel));
  }
};

// Reads one row of the signs from any column on, sixteen codes at a time; plain outside it.
class SignReader {
 public:
  SGO_INLINE SignReader(const Signs& signs, i32 column, i32 row)
      : word_(column >> 4),
        words_(is_inside(row, signs.rows) ? signs.words : 0),
        shift_(2 * column),
        word_bytes_(signs.rows * sizeof(u32)),
        first_(ptx::advance<const u32>(signs.data + row, word_, word_bytes_)) {}

  SGO_INLINE u32 word(i32 index) const {
    return load_if(is_inside(word_ + index, words_), ptx::advance(first_, index, word_bytes_));
  }
  // Given word(i) and word(i + 1), the codes from column + 16 * i on.
  SGO_INLINE u32 codes(u32 word, u32 next) const { return __funnelshift_r(word, next, shift_); }

 private:
  i32 word_, words_, shift_, word_bytes_;
  const u32* first_;
};

template <class W>
SGO_INLINE Leaky<W> leaky_of(const FilteredLreluParams& p) {
  if constexpr (kIsSame<W, float>)
    return {p.slope, p.clamp};
  else
    return {W(p.call.slope), W(p.call.clamp)};
}

}  // namespace sgo
