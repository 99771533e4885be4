// filtered_lrelu for StyleGAN3's filters in float32 arithmetic, on any GPU.
//
// 1. Each thread walks down a piece of an input column, and upsamples it into shared memory.
// 2. Each thread walks along one row, 16 samples at a step: it upsamples horizontally, activates
// and
//    downsamples horizontally, all in registers. A step is also one word of the signs.
// 3. Threads take pieces of columns again, downsample them vertically and store them.
// So global memory is reached along rows, and the upsampled image is never stored. A full filter
// does both of its axes in stage 2 (up) or stage 3 (down).
//
// The dtype matters to the first loads and last stores only, so it is a branch, not a template.
#pragma once

#include "common/fir.cuh"
#include "filtered_lrelu/tile.cuh"

namespace sgo {

// Calls `function` with `phase`, which is less than kUp, as a constant.
template <int kUp, class Function>
SGO_INLINE void with_phase(i32 phase, Function function) {
  if constexpr (kUp == 1)
    function(Constant<0>());
  else if (phase == kUp - 1)
    function(Constant<kUp - 1>());
  else
    with_phase<kUp - 1>(phase, function);
}

template <class Function>
SGO_INLINE void with_narrow_type(Dtype dtype, Function function) {
  if (dtype == kFloat32)
    function(float());
  else if (dtype == kFloat16)
    function(Float16());
  else
    function(BFloat16());
}

// Reads down a column of the input, with its bias and padding.
class ColumnReader {
 public:
  SGO_INLINE ColumnReader(const FilteredLreluCall& call, const Tile& tile, i32 column, i32 top)
      : dtype_(call.target.dtype),
        height_(is_inside(column, call.x.width) ? call.x.height : 0),
        row_(top) {
    with_narrow_type(dtype_, [&](auto type) {
      using T = decltype(type);
      const Cursor<const T> cursor = tile.cursor<const T>(call.x, column, 0);
      column_ = cursor.template as<const u8>(), row_bytes_ = cursor.row_bytes,
      bias_ = tile.bias<T>(call);
    });
  }

  template <int kCount>
  SGO_INLINE void read(float (&values)[kCount]) {
    const u8* const first = ptx::advance(column_, row_, row_bytes_);
    const bool is_interior = dtype_ == kFloat32 && row_ >= 0 && row_ + kCount <= height_;
    if (is_interior) {
      SGO_UNROLL
      for (int i = 0; i < kCount; i++)
        values[i] =
            load(reinterpret_cast<const float*>(ptx::advance(first, i, row_bytes_))) + bias_;
    } else {
      with_narrow_type(dtype_, [&](auto type) {
        using T = decltype(type);
        load_column(values, Cursor<const T>(reinterpret_cast<const T*>(first), row_bytes_), row_,
                    height_, bias_);
      });
    }
    row_ += kCount;
  }

 private:
  Dtype dtype_;
  i32 height_, row_, row_bytes_;
  const u8* column_;
  float bias_;
};

template <class S>
class Streaming {
  using G = StreamingTile<S>;
  static constexpr int kUp = G::kUp, kUpTaps = G::kUpTaps, kAdvance = G::kAdvance;
  static constexpr int kDown = G::kDown, kDownTaps = G::kDownTaps;
  static constexpr int kStep = kSamplesPerWord;
  static constexpr int kSpan = (kUp - 1 + kStep - 1 + kUpTaps - 1) / kUp + 1;  // inputs of a step
  static constexpr int kInColumns =
      (kUp - 1 + (G::kWidth - 1) * kDown + kDownTaps - 1 + kUpTaps - 1) / kUp + 1;
  static constexpr int kWarmUp = kTapsPerPhase - 1;  // outputs that stage 2 gives before the first

 public:
  SGO_INLINE explicit Streaming(const FilteredLreluParams& params)
      : p(params),
        call(params.call),
        tile(params, blockIdx.x),
        shared(ptx::shared_memory<typename G::Shared>()),
        samples_across((tile.width - 1) * kDown + kDownTaps),
        rows((tile.height - 1) * kDown + kDownTaps),
        in_left(floor_divide(tile.sample_left - call.pad_x, kUp)),
        in_top(floor_divide(tile.sample_top - call.pad_y, kUp)),
        phase_x(modulo(-call.pad_x, kUp)),
        phase_y(modulo(-call.pad_y, kUp)) {
    static_assert(G::kWidth * kDown % kStep == 0 && G::kHeight * kDown % kUp == 0,
                  "tiles must share their phases");
  }

  SGO_INLINE void run() {
    share_taps(shared.up_taps, call.up_filter, gain());
    if constexpr (!G::kUpFull) share_taps(shared.second_up_taps, call.up_filter, 1);
    share_taps(shared.down_taps, call.down_filter, G::kDownFull ? gain_after(call) : 1);
    if constexpr (G::kUpFull)
      copy_input();
    else
      upsample_columns();
    __syncthreads();
    if (i32(threadIdx.x) < rows) walk_row();
    __syncthreads();
    if constexpr (G::kDownFull)
      downsample_patches();
    else
      downsample_columns();
  }

 private:
  // The stages then get four taps with one instruction.
  template <int kRows, int kTaps>
  static SGO_INLINE void share_taps(float (&to)[kRows][kTaps], const Filter& filter, float gain) {
    constexpr int kCount = kRows * kTaps;
    const float* const taps = reinterpret_cast<const float*>(filter.data);
    SGO_UNROLL
    for (int done = 0; done < kCount; done += kLreluThreads) {
      const i32 i = done + threadIdx.x;
      if (i < kCount)
        reinterpret_cast<float*>(to)[i] = load(taps + (filter.flip ? i : kCount - 1 - i)) * gain;
    }
  }

  SGO_INLINE i32 in_columns() const {
    return (phase_x + (tile.width - 1) * kDown + kDownTaps - 1 + kUpTaps - 1) / kUp + 1;
  }

  // The samples are scaled so that the leaky ReLU is one multiply-add: v + bend * |v|.
  SGO_INLINE float gain() const {
    return p.gain_before * (call.sign_mode == kReadSigns ? 1 : (1 + p.slope) / 2);
  }

  SGO_INLINE void upsample_columns() {
    constexpr int kPieces = kLreluThreads / kInColumns,
                  kStepsPerPiece = divide_up(kLreluThreads / kStep, kPieces);
    constexpr int kKept = kSpan - kAdvance;
    const i32 column = threadIdx.x % kInColumns, first = threadIdx.x / kInColumns * kStepsPerPiece;
    const i32 end = min(first + kStepsPerPiece, divide_up(rows, kStep));
    const bool is_busy = column < in_columns() && first < end;

    ColumnReader reader(call, tile, in_left + column, in_top + first * kAdvance);
    float kept[kKept], fresh[kAdvance], taps[kUpTaps];
    if (is_busy) reader.read(kept);
    __syncthreads();  // for the taps
    if (!is_busy) return;
    read_shared<4>(taps, shared.up_taps[0]);
    SGO_NO_UNROLL
    for (i32 step = first; step < end; step++) {
      reader.read(fresh);
      float inputs[kSpan], samples[kStep] = {};
      SGO_UNROLL
      for (int i = 0; i < kSpan; i++)
        inputs[i] = i < kKept ? kept[min(i, kKept - 1)] : fresh[max(i - kKept, 0)];
      with_phase<kUp>(
          phase_y, [&](auto phase) { fir<kUp, 1, decltype(phase)::kIs>(samples, inputs, taps); });
      SGO_UNROLL
      for (int i = 0; i < kStep; i++) shared.rows[step * kStep + i][G::kLead + column] = samples[i];
      SGO_UNROLL
      for (int i = 0; i < kKept; i++) kept[i] = inputs[kAdvance + i];
    }
  }

  SGO_INLINE void copy_input() {
    constexpr int kPiece = 10;
    static_assert(G::kInRows % kPiece == 0, "pieces must fit");
    SGO_NO_UNROLL
    for (u32 i = threadIdx.x; i < kInColumns * G::kInRows / kPiece; i += kLreluThreads) {
      const i32 column = i % kInColumns, row = i / kInColumns * kPiece;
      if (column >= in_columns() || row >= rows / kUp + kTapsPerPhase) continue;
      float inputs[kPiece];
      ColumnReader(call, tile, in_left + column, in_top + row).read(inputs);
      SGO_UNROLL
      for (int k = 0; k < kPiece; k++) shared.input[row + k][column] = inputs[k];
    }
  }

  SGO_INLINE void walk_row() {
    constexpr int kSources = G::kUpFull ? kTapsPerPhase : 1, kCarried = kDownTaps - kDown;
    float* const own = shared.rows[threadIdx.x];
    const float* source = own + G::kLead;
    float up_taps[kSources][kUpTaps], down_taps[kDownTaps];
    if constexpr (G::kUpFull) {
      const i32 position = threadIdx.x + phase_y, first = divide_up(position, kUp);
      source = shared.input[first];
      SGO_UNROLL
      for (int k = 0; k < kSources; k++)
        read_shared<4>(up_taps[k], shared.up_taps[(first + k) * kUp - position]);
    } else {
      read_shared<4>(up_taps[0], shared.second_up_taps[0]);
    }
    if constexpr (!G::kDownFull) read_shared<4>(down_taps, shared.down_taps[0]);

    const Leaky<float> leaky = leaky_of<float>(p);
    const Signs signs(call, tile.image, tile.channel);
    const i32 row = tile.sample_top + threadIdx.x;
    const SignReader reader(signs, tile.sample_left + call.sign_x, row + call.sign_y);
    u32 word = 0, next_word = 0;
    if (call.sign_mode == kReadSigns) word = reader.word(0), next_word = reader.word(1);
    float window[kCarried + kStep] = {};
    SGO_NO_UNROLL
    for (int step = 0; step * kStep < samples_across; step++) {
      const i32 column = tile.sample_left + step * kStep;
      float samples[kStep] = {};
      with_phase<kUp>(phase_x, [&](auto phase) {
        SGO_UNROLL
        for (int k = 0; k < kSources; k++) {
          float inputs[G::kReads];
          read_shared<4>(inputs, source + k * G::kInPitch + step * kAdvance);
          fir<kUp, 1, decltype(phase)::kIs>(samples, inputs, up_taps[k]);
        }
      });

      if (call.sign_mode == kReadSigns) {
        const u32 codes = reader.codes(word, next_word);
        word = next_word, next_word = reader.word(step + 2);
        SGO_UNROLL
        for (int i = 0; i < kStep; i++)
          samples[i] = leaky.derivative_times(samples[i], codes >> 2 * i);
      } else {
        float bent[kStep];
        SGO_UNROLL
        for (int i = 0; i < kStep; i++) bent[i] = samples[i] + p.bend * magnitude(samples[i]);
        if (call.sign_mode == kWriteSigns && column < tile.owned_right && row < tile.owned_bottom) {
          u32 codes = 0;
          SGO_UNROLL
          for (int i = kStep - 1; i >= 0; i--) {  // shifts sign bits in: limited, negative
            codes = __funnelshift_l(bit_cast<u32>(p.clamp - magnitude(bent[i])), codes, 1);
            codes = __funnelshift_l(bit_cast<u32>(samples[i]), codes, 1);
          }
          // Samples past the last that the result needs were made from whatever was there.
          const i32 unneeded = max((step + 1) * kStep - samples_across, 0);
          signs.at(u32(column) / kSamplesPerWord, row) = codes & ~0u >> 2 * unneeded;
        }
        SGO_UNROLL
        for (int i = 0; i < kStep; i++) samples[i] = limit(bent[i], p.clamp);
      }

      if constexpr (G::kDownFull) {
        write_shared<4>(own + step * kStep, samples);
      } else {
        float outputs[G::kWrites] = {};
        SGO_UNROLL
        for (int i = 0; i < kCarried; i++) window[i] = window[i + kStep];
        SGO_UNROLL
        for (int i = 0; i < kStep; i++) window[kCarried + i] = samples[i];
        fir<1, kDown>(outputs, window, down_taps);
        write_shared<4>(own + step * G::kWrites, outputs);
      }
    }
  }

  // Stores outputs from (column, row) of the tile on.
  template <int kRows, int kColumns>
  SGO_INLINE void store_patch(const float (&values)[kRows][kColumns], i32 column, i32 row) const {
    with_narrow_type(call.target.dtype, [&](auto type) {
      using T = decltype(type);
      const Cursor<T> out = tile.cursor<T>(call.y, tile.left + column, tile.top + row);
      SGO_UNROLL
      for (int i = 0; i < kRows; i++) {
        SGO_UNROLL
        for (int k = 0; k < kColumns; k++)
          store_if(row + i < tile.height && (k == 0 || column + k < tile.width),
                   (k ? out.right(k) : out).down(i).address, narrow<T>(values[i][k]));
      }
    });
  }

  SGO_INLINE void downsample_columns() {
    // The last piece starts early rather than read past the rows.
    constexpr int kPiece = kDown == 4        ? 6
                           : G::kWidth == 64 ? 15
                                             : 12,
                  kReads = (kPiece - 1) * kDown + kDownTaps;
    float taps[kDownTaps];
    read_shared<4>(taps, shared.down_taps[0]);
    SGO_UNROLL
    for (int j = 0; j < kDownTaps; j++) taps[j] *= gain_after(call);
    SGO_NO_UNROLL
    for (u32 i = threadIdx.x; i < u32(divide_up(tile.height, kPiece) * G::kWidth);
         i += kLreluThreads) {
      const i32 column = i % G::kWidth, row = min<i32>(i / G::kWidth * kPiece, G::kHeight - kPiece);
      if (column >= tile.width) continue;
      float samples[kReads], sums[kPiece] = {}, outputs[kPiece][1];
      SGO_UNROLL
      for (int k = 0; k < kReads; k++) samples[k] = shared.rows[row * kDown + k][kWarmUp + column];
      fir<1, kDown>(sums, samples, taps);
      SGO_UNROLL
      for (int k = 0; k < kPiece; k++) outputs[k][0] = sums[k];
      store_patch(outputs, column, row);
    }
  }

  // Each thread takes two columns of seven rows, first with the filter's even rows, then the odd.
  SGO_INLINE void downsample_patches() {
    constexpr int kColumns = 2, kAcross = G::kWidth / kColumns,
                  kRows = G::kHeight * kAcross / kLreluThreads;
    const i32 column = threadIdx.x % kAcross * kColumns, row = threadIdx.x / kAcross * kRows;
    if (column >= tile.width || row >= tile.height) return;
    float sums[kRows][kColumns] = {};
    SGO_NO_UNROLL
    for (int parity = 0; parity < kDown; parity++) {
      float taps[kTapsPerPhase][kDownTaps];
      SGO_UNROLL
      for (int k = 0; k < kTapsPerPhase; k++)
        read_shared<4>(taps[k], shared.down_taps[k * kDown + parity]);
      SGO_UNROLL
      for (int i = 0; i < kRows + kTapsPerPhase - 1; i++) {
        float samples[16];
        read_shared<4>(samples, &shared.rows[(row + i) * kDown + parity][column * kDown]);
        SGO_UNROLL
        for (int k = 0; k < kTapsPerPhase; k++)
          if (is_inside(i - k, kRows)) fir<1, kDown>(sums[i - k], samples, taps[k]);
      }
    }
    store_patch(sums, column, row);
  }

  const FilteredLreluParams& p;
  const FilteredLreluCall& call;
  const Tile tile;
  typename G::Shared& shared;
  const i32 samples_across, rows;  // of samples that this tile needs
  const i32 in_left, in_top, phase_x, phase_y;
};

}  // namespace sgo
