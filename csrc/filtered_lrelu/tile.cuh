// Where a block's tile lies. All kernels of filtered_lrelu split the result into such tiles.
#pragma once

#include "common/device.cuh"
#include "filtered_lrelu/params.h"

namespace sgo {

struct Tile {
  u32 image, channel;
  i32 left, top, width, height;  // in outputs, cut to the result
  i32 sample_left, sample_top;
  // Tiles overlap in samples, but each part of the sign record has one writer. Ends are exclusive.
  i32 owned_right, owned_bottom;

  SGO_INLINE Tile(const FilteredLreluParams& p, u32 index) {
    const FilteredLreluCall& call = p.call;
    const auto at = locate<u32>(index, u32(call.y.channels), p.tiles_y, p.tiles_x, p.channels_last);
    image = at.image, channel = at.channel;
    left = at.column * p.tile_width, top = at.row * p.tile_height;
    width = min(p.tile_width, i32(call.y.width) - left);
    height = min(p.tile_height, i32(call.y.height) - top);
    sample_left = left * call.down, sample_top = top * call.down;
    owned_right = left + width == call.y.width ? call.sign_words * kSamplesPerWord : (left + width) * call.down;
    owned_bottom = top + height == call.y.height ? call.sign_rows : (top + height) * call.down;
  }

  template <class T> SGO_INLINE T* plane(const Tensor& tensor) const { return plane_of<T>(tensor, image, channel); }

  template <class T> SGO_INLINE Wide<T> bias(const FilteredLreluCall& call) const {
    return call.bias ? widen(load(reinterpret_cast<const T*>(call.bias) + channel)) : 0;
  }
};

template <class W> SGO_INLINE Leaky<W> leaky_of(const FilteredLreluParams& p) {
  if constexpr (kIsSame<W, float>) return {p.slope, p.clamp};
  return {W(p.call.slope), W(p.call.clamp)};
}

}  // namespace sgo
