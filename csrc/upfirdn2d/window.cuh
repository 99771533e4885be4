// upfirdn2d with a 4x4 filter: blur, up 2 and down 2.
//
// A thread slides down a few columns. Each input row is loaded once, some rows before its use, and
// added to the outputs that it touches, which wait in registers. Neighbouring threads take
// neighbouring memory. Threads are numbered across planes, so small images fill the warps too.
#pragma once

#include "common/device.cuh"
#include "upfirdn2d/params.h"

namespace sgo {

// Reads kCount columns of a row, from `left` on; those outside the image are zero.
// `fetch` starts the loads and `unpack` waits for them.
template <class T, Access kAccess, int kCount, int kChannels> struct RowReader {
  struct Raw { Vector<T, kChannels> at[kCount]; };

  i32 left, width;
  i64 stride;

  SGO_INLINE RowReader(const Tensor& x, i32 first) : left(first), width(i32(x.width)), stride(x.column_stride) {}

  SGO_INLINE Raw fetch(const T* first, bool is_row_inside) const {
    Raw raw = {};
    SGO_UNROLL for (int i = 0; i < kCount; i++)
      if (is_row_inside && is_inside(left + i, width))
        raw.at[i] = load(reinterpret_cast<const Vector<T, kChannels>*>(first + i * (kAccess == kPlanar ? 1 : stride)));
    return raw;
  }

  SGO_INLINE void unpack(float (&values)[kCount][kChannels], const Raw& raw, const T*) const {
    SGO_UNROLL for (int i = 0; i < kCount; i++) widen_all(values[i], raw.at[i]);
  }
};

// Loads the aligned words that hold any wanted column, then shifts and masks them.
template <class T, int kCount> struct RowReader<T, kPacked, kCount, 1> {
  static constexpr int kWords = kCount / 2 + 1, kPairs = divide_up(kCount, 2);
  struct Raw { u32 at[kWords]; };

  u32 masks[kPairs] = {};
  u32 wanted = 0;  // a bit for each word; the upper half is for rows that start inside a word

  SGO_INLINE RowReader(const Tensor& x, i32 left) {
    SGO_UNROLL for (int i = 0; i < kCount; i++) {
      if (!is_inside(left + i, i32(x.width))) continue;
      masks[i / 2] |= 0xffffu << i % 2 * 16;
      wanted |= 1u << i / 2 | 0x10000u << (i + 1) / 2;
    }
  }

  static SGO_INLINE u32 shift(const T* first) { return u32(reinterpret_cast<u64>(first)) * 8; }

  SGO_INLINE Raw fetch(const T* first, bool is_row_inside) const {
    const u32* const words = reinterpret_cast<const u32*>(reinterpret_cast<u64>(first) & ~3ull);
    const u32 bits = is_row_inside ? __funnelshift_r(wanted, 0, shift(first)) : 0;
    Raw raw = {};
    SGO_UNROLL for (int i = 0; i < kWords; i++) if (bits >> i & 1) raw.at[i] = load(words + i);
    return raw;
  }

  SGO_INLINE void unpack(float (&values)[kCount][1], const Raw& raw, const T* first) const {
    SGO_UNROLL for (int i = 0; i < kCount; i++) {
      const u32 pair = __funnelshift_r(raw.at[i / 2], raw.at[min(i / 2 + 1, kWords - 1)], shift(first));
      values[i][0] = widen_half_of<T>(pair & masks[i / 2], i % 2);
    }
  }
};

template <class T, Access kAccess, int kUp, int kDown> SGO_INLINE void window(const Upfirdn2dParams& p) {
  constexpr Window kWindow = window_for(kAccess, kUp, kDown);
  constexpr int kColumns = kWindow.columns, kRows = kWindow.rows, kChannels = kWindow.channels;
  constexpr int kInColumns = ((kColumns - 1) * kDown + kWindowTaps - 1) / kUp + 1;
  constexpr int kInRows = ((kRows - 1) * kDown + kWindowTaps - 1) / kUp + 1;
  using Reader = RowReader<T, kAccess, kInColumns, kChannels>;

  const Tensor &x = p.call.x, &y = p.call.y;
  const u32 index = blockIdx.x * kUpfirdn2dThreads + threadIdx.x;
  if (index >= p.threads) return;
  const auto at = locate<u32>(index, u32(y.channels) / kChannels, p.tiles_y, p.tiles_x, kAccess == kInterleaved || (kAccess == kStrided && p.channels_last));
  const i32 left = p.origin_x + at.column * kColumns, top = p.origin_y + at.row * kRows;
  const i32 in_left = (left * kDown - p.call.pad_x) / kUp, in_top = (top * kDown - p.call.pad_y) / kUp;
  const T* const in = plane_of<const T>(x, at.image, at.channel * kChannels) + in_top * x.row_stride + in_left * x.column_stride;
  T* const out = plane_of<T>(y, at.image, at.channel * kChannels) + top * y.row_stride;

  const Reader reader(x, in_left);
  typename Reader::Raw raw[kInRows];
  const auto fetch = [&](int row) {
    if (row < kInRows) raw[row] = reader.fetch(in + row * x.row_stride, is_inside(in_top + row, i32(x.height)));
  };
  SGO_UNROLL for (int row = 0; row < kWindow.ahead; row++) fetch(row);

  float taps[kWindowTaps * kWindowTaps];
  if (p.call.filter.is_separable) {
    float line[kWindowTaps];
    load_taps(line, p.call.filter, 1);
    SGO_UNROLL for (int j = 0; j < kWindowTaps * kWindowTaps; j++) taps[j] = line[j / kWindowTaps] * line[j % kWindowTaps] * p.gain;
  } else {
    load_taps(taps, p.call.filter, p.gain);
  }

  float sums[kRows][kColumns][kChannels] = {};
  SGO_UNROLL for (int row = 0; row < kInRows; row++) {
    fetch(row + kWindow.ahead);
    float values[kInColumns][kChannels];
    reader.unpack(values, raw[row], in + row * x.row_stride);

    SGO_UNROLL for (int tap_y = kWindowTaps - 1; tap_y >= 0; tap_y--) {
      const int position = row * kUp - tap_y, o = position / kDown;
      if (position < 0 || position % kDown || o >= kRows) continue;
      SGO_UNROLL for (int tap_x = 0; tap_x < kWindowTaps; tap_x++) {
        SGO_UNROLL for (int column = 0; column < kColumns; column++) {
          if ((column * kDown + tap_x) % kUp) continue;
          SGO_UNROLL for (int c = 0; c < kChannels; c++)
            sums[o][column][c] += taps[tap_y * kWindowTaps + tap_x] * values[(column * kDown + tap_x) / kUp][c];
        }
      }

      const bool is_complete = tap_y + kUp >= kWindowTaps;
      if (!is_complete || !is_inside(top + o, i32(y.height))) continue;
      T* const out_row = out + o * y.row_stride;
      if constexpr (kAccess == kInterleaved) {
        SGO_UNROLL for (int column = 0; column < kColumns; column++)
          if (is_inside(left + column, i32(y.width)))
            store(reinterpret_cast<Vector<T, kChannels>*>(out_row + (left + column) * y.column_stride), narrow_all<T>(sums[o][column]));
      } else {
        float line[kColumns];
        SGO_UNROLL for (int column = 0; column < kColumns; column++) line[column] = sums[o][column][0];
        store_columns(out_row, left, i32(y.width), kAccess == kStrided ? y.column_stride : 1, line);
      }
    }
  }
}

}  // namespace sgo
