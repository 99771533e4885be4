// upfirdn2d with a 4x4 filter: blur, up 2 and down 2.
//
// A thread slides down a few columns. Each input row is loaded once, some rows before its use, and
// added to the outputs that it touches, which wait in registers. Neighbouring threads take
// neighbouring memory. Threads are numbered across planes, so small images fill the warps too.
#pragma once

#include "common/fir.cuh"
#include "upfirdn2d/staging.cuh"

namespace sgo {

// Reads kCount columns of a row, from `left` on; those outside the image are zero.
// `fetch` starts the loads and `unpack` waits for them.
template <class T, Access kAccess, int kCount, int kChannels>
class RowReader {
 public:
  struct Raw {
    Vector<T, kChannels> at[kCount];
  };

  SGO_INLINE RowReader(i32 left, i32 width) : wanted_(inside_bits(left, kCount, width)) {}

  SGO_INLINE Raw fetch(Cursor<const T> first, bool is_row_inside) const {
    const u32 bits = is_row_inside ? wanted_ : 0;
    Raw raw;
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) {
      const T* const address =
          kAccess == kPlanar || i == 0 ? first.address + i : first.right(i).address;
      raw.at[i] = load_if(bits & 1u << i, reinterpret_cast<const Vector<T, kChannels>*>(address));
    }
    return raw;
  }

  SGO_INLINE void unpack(float (&values)[kCount][kChannels], const Raw& raw) const {
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) widen_all(values[i], raw.at[i]);
  }

 private:
  u32 wanted_;
};

// Loads the aligned words that hold any wanted column, then shifts and masks them.
template <class T, int kCount>
class RowReader<T, kPacked, kCount, 1> {
  static constexpr int kWords = kCount / 2 + 1, kPairs = divide_up(kCount, 2);

 public:
  struct Raw {
    u32 at[kWords], shift;
  };

  SGO_INLINE RowReader(i32 left, i32 width) {
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) {
      const u32 is_wanted = is_inside(left + i, width);
      masks_[i / 2] |= is_wanted * 0xffffu << i % 2 * 16;
      wanted_ |= is_wanted * (1u << i / 2 | 0x10000u << (i + 1) / 2);
    }
  }

  SGO_INLINE Raw fetch(Cursor<const T> first, bool is_row_inside) const {
    const u64 address = reinterpret_cast<u64>(first.address);
    Raw raw;
    raw.shift = u32(address) * 8;
    const u32 bits = __funnelshift_r(is_row_inside ? wanted_ : 0, 0, raw.shift);
    SGO_UNROLL
    for (int i = 0; i < kWords; i++)
      raw.at[i] = load_if(bits & 1u << i, reinterpret_cast<const u32*>(address & ~3ull) + i);
    return raw;
  }

  SGO_INLINE void unpack(float (&values)[kCount][1], const Raw& raw) const {
    SGO_UNROLL
    for (int i = 0; i < kCount; i++) {
      const u32 pair =
          __funnelshift_r(raw.at[i / 2], raw.at[min(i / 2 + 1, kWords - 1)], raw.shift);
      values[i][0] = widen_half_of<T>(pair & masks_[i / 2], i % 2);
    }
  }

 private:
  u32 masks_[kPairs] = {};
  u32 wanted_ = 0;  // a bit for each word; the upper half is for rows that start inside a word
};

SGO_INLINE void load_window_taps(float (&taps)[kWindowTaps][kWindowTaps], const Filter& filter,
                                 float gain) {
  if (filter.is_separable) {
    float line[kWindowTaps];
    load_taps(line, filter, 1);
    SGO_UNROLL
    for (int j = 0; j < kWindowTaps * kWindowTaps; j++)
      taps[j / kWindowTaps][j % kWindowTaps] = line[j / kWindowTaps] * line[j % kWindowTaps] * gain;
  } else {
    float all[kWindowTaps * kWindowTaps];
    load_taps(all, filter, gain);
    SGO_UNROLL
    for (int j = 0; j < kWindowTaps * kWindowTaps; j++)
      taps[j / kWindowTaps][j % kWindowTaps] = all[j];
  }
}

template <class T, Access kAccess, int kUp, int kDown, bool kAdds = false>
SGO_INLINE void window(const Upfirdn2dParams& p) {
  constexpr Window kWindow = window_for(kAccess, kUp, kDown);
  constexpr int kColumns = kWindow.columns, kChannels = kWindow.channels, kBatch = kWindow.batch;
  constexpr int kInColumns = ((kColumns - 1) * kDown + kWindowTaps - 1) / kUp + 1;
  constexpr int kOpen = open_rows(kDown),
                kFinished = kBatch * kUp / kDown;  // output rows of a batch
  constexpr bool kIsStaged = kAccess == kStaged;
  using Reader = RowReader<T, kIsStaged ? kPacked : kAccess, kInColumns, kChannels>;

  const Tensor &x = p.call.x, &y = p.call.y;
  const u32 index = blockIdx.x * p.busy_threads + threadIdx.x;
  const bool is_busy = threadIdx.x < p.busy_threads && index < u32(p.tiling.count);
  const Place at = locate(index, p.tiling);
  const i32 left = p.origin_x + at.column * kColumns, top = p.origin_y + at.row * p.tile_height;
  const i32 bottom = is_busy ? min(top + p.tile_height, y.height) : top - kOpen;
  const i32 in_left = (left * kDown - p.call.pad_x) / kUp;
  const i32 in_bottom =
      !is_busy
          ? 0
          : max(0, min(floor_divide((bottom - 1) * kDown + kWindowTaps - 1 - p.call.pad_y, kUp) + 1,
                       x.height));

  const Reader reader(in_left, x.width);
  i32 in_row = (top * kDown - p.call.pad_y) / kUp;
  auto in = Cursor<const T>(x, at.image, at.channel * kChannels).right(in_left).down(in_row);
  typename Reader::Raw raw[kBatch];
  const auto fetch = [&](int slot) {
    raw[slot] = reader.fetch(in, is_inside(in_row++, in_bottom));
    in = in.down(1);
  };
  SGO_UNROLL
  for (int slot = 0; slot < kBatch; slot++) fetch(slot);

  float taps[kWindowTaps][kWindowTaps];
  load_window_taps(taps, p.call.filter, p.gain);
  // Every row that a batch finishes is written in turn, but only those of the tile are stored.
  const u32 columns = inside_bits(left, kColumns, y.width);
  const i32 rows = max(bottom - max(top, 0), 0);
  i32 row = top - kOpen - max(top, 0);
  auto out = Cursor<T>(y, at.image, at.channel * kChannels).right(left).down(top - kOpen);
  T* staged = kIsStaged ? Staging<T>(p).place_of(out.address) : nullptr;
  const auto write = [&](const float (&sums)[kChannels][kColumns]) {
    const u32 wanted = is_inside(row++, rows) ? columns : 0;
    if constexpr (kAccess == kInterleaved) {
      SGO_UNROLL
      for (int column = 0; column < kColumns; column++) {
        float pixel[kChannels];
        SGO_UNROLL
        for (int c = 0; c < kChannels; c++) pixel[c] = sums[c][column];
        store_if(wanted & 1u << column, out.right(column).template as<Vector<T, kChannels>>(),
                 narrow_all<T>(pixel));
      }
    } else if constexpr (kAccess == kStaged) {
      SGO_UNROLL
      for (int column = 0; column < kColumns; column += 2) {
        const u32 pair = narrow_pair<T>(sums[0][column], sums[0][column + 1]);
        if (wanted & 1u << column) staged[column] = {u16(pair)};
        if (wanted & 2u << column) staged[column + 1] = {u16(pair >> 16)};
      }
      staged += y.width;
    } else {
      store_columns(out, wanted, sums[0], kAccess != kStrided);
    }
    if (!kIsStaged) out = out.down(1);
  };

  float sums[kOpen + kFinished][kChannels][kColumns] = {};
  SGO_NO_UNROLL
  for (i32 first_row = top - kOpen; first_row < bottom; first_row += kFinished) {
    // To the rows that this batch finishes. With `if constexpr`, other kernels' arrays leave the
    // registers before sm_80.
    if (kAdds) {
      const Cursor<const T> addend(
          reinterpret_cast<const T*>(p.call.addend) + (out.address - reinterpret_cast<T*>(y.data)),
          out.row_bytes);
      SGO_UNROLL
      for (int i = 0; i < kFinished * kColumns; i++) {
        const int o = i / kColumns, column = i % kColumns;
        sums[o][0][column] += widen(load_if(is_inside(row + o, rows) && columns & 1u << column,
                                            addend.down(o).address + column));
      }
    }
    SGO_UNROLL
    for (int slot = 0; slot < kBatch; slot++) {
      float values[kInColumns][kChannels];
      reader.unpack(values, raw[slot]);
      fetch(slot);
      SGO_UNROLL
      for (int tap_y = kWindowTaps - 1; tap_y >= 0; tap_y--) {
        const int position = slot * kUp - tap_y + kOpen * kDown, o = position / kDown;
        if (position % kDown) continue;
        SGO_UNROLL
        for (int c = 0; c < kChannels; c++) {
          float line[kInColumns];
          SGO_UNROLL
          for (int i = 0; i < kInColumns; i++) line[i] = values[i][c];
          fir<kUp, kDown>(sums[o][c], line, taps[tap_y]);
        }
        if (tap_y + kUp >= kWindowTaps) write(sums[o]);
      }
    }
    SGO_UNROLL
    for (int o = 0; o < kOpen + kFinished; o++) {
      SGO_UNROLL
      for (int i = 0; i < kChannels * kColumns; i++)
        sums[o][i / kColumns][i % kColumns] =
            o < kOpen ? sums[min(o + kFinished, kOpen + kFinished - 1)][i / kColumns][i % kColumns]
                      : 0;
    }
  }
  if (kIsStaged) Staging<T>(p).copy_out();
}

}  // namespace sgo
