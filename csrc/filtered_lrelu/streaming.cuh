// filtered_lrelu for StyleGAN3's filters in float32 arithmetic, on any GPU.
//
// 1. Threads take pieces of input columns and upsample them vertically into shared memory.
// 2. Each thread walks along one row, 16 samples at a step: it upsamples horizontally, activates and
//    downsamples horizontally, all in registers. A step is also one word of the sign record.
// 3. Threads take pieces of columns again, downsample them vertically and store them.
// So global memory is reached along rows, and the upsampled image is never stored. A full filter does
// both of its axes in stage 2 (up) or stage 3 (down).
//
// The dtype matters to the first loads and last stores only, so it is a branch, not a template.
#pragma once

#include "filtered_lrelu/tile.cuh"

namespace sgo {

template <int kValue> struct Constant { static constexpr int kIs = kValue; };

// Calls `function` with `phase`, which is less than kUp, as a constant.
template <int kUp, class Function> SGO_INLINE void with_phase(i32 phase, Function function) {
  if constexpr (kUp == 1) function(Constant<0>());
  else if (phase == kUp - 1) function(Constant<kUp - 1>());
  else with_phase<kUp - 1>(phase, function);
}

template <class Function> SGO_INLINE void with_narrow_type(Dtype dtype, Function function) {
  if (dtype == kFloat32) function(float());
  else if (dtype == kFloat16) function(Float16());
  else function(BFloat16());
}

template <class S> class Streaming : StreamingTile<S> {
  using G = StreamingTile<S>;
  using G::kAdvance, G::kDown, G::kDownTaps, G::kUp, G::kUpTaps;
  static constexpr int kStep = kSamplesPerWord;
  static constexpr int kSpan = (kUp - 1 + kStep - 1 + kUpTaps - 1) / kUp + 1;  // inputs of a step
  static constexpr int kInColumns = (G::kSteps - 1) * kAdvance + kSpan;
  static constexpr int kWarmUp = kTapsPerPhase - 1;  // outputs that stage 2 gives before the first

 public:
  SGO_INLINE explicit Streaming(const FilteredLreluParams& params)
      : p(params), call(params.call), tile(params, blockIdx.x), shared(ptx::shared_memory<typename G::Shared>()),
        steps(divide_up((tile.width - 1) * kDown + kDownTaps, kStep)), rows((tile.height - 1) * kDown + kDownTaps),
        in_left(floor_divide(tile.sample_left - call.pad_x, kUp)), in_top(floor_divide(tile.sample_top - call.pad_y, kUp)),
        phase_x(modulo(-call.pad_x, kUp)), phase_y(modulo(-call.pad_y, kUp)) {
    static_assert(G::kWidth * kDown % kStep == 0 && G::kHeight * kDown % kUp == 0, "tiles must share their phases");
  }

  SGO_INLINE void run() {
    if constexpr (G::kDownFull) {
      for (int i = threadIdx.x; i < kDownTaps * kDownTaps; i += kLreluThreads)
        shared.down_taps[i / kDownTaps][i % kDownTaps] = tap<float>(call.down_filter, i, kDownTaps * kDownTaps) * gain_after(call);
    }
    if constexpr (G::kUpFull) copy_input();
    else upsample_columns();
    __syncthreads();
    if (i32(threadIdx.x) < rows) walk_row();
    __syncthreads();
    if constexpr (G::kDownFull) downsample_patches();
    else downsample_columns();
  }

 private:
  // Calls visit(column, piece) for the first `columns` of kColumns columns, a row of pieces at a time.
  template <int kColumns, class Visit> static SGO_INLINE void for_pieces(i32 columns, i32 pieces, Visit visit) {
    SGO_NO_UNROLL for (u32 i = threadIdx.x; i < u32(pieces * kColumns); i += kLreluThreads)
      if (i32(i % kColumns) < columns) visit(i % kColumns, i / kColumns);
  }

  template <int kCount> SGO_INLINE void load_piece(float (&values)[kCount], i32 column, i32 row) const {
    const i32 height = is_inside(in_left + column, call.x.width) ? call.x.height : 0;
    with_narrow_type(call.target.dtype, [&](auto type) {
      using T = decltype(type);
      load_column(values, tile.cursor<const T>(call.x, in_left + column, in_top + row), in_top + row, height, tile.bias<T>(call));
    });
  }

  SGO_INLINE i32 in_columns() const { return (steps - 1) * kAdvance + kSpan; }

  SGO_INLINE void upsample_columns() {
    float taps[kUpTaps];
    load_taps(taps, call.up_filter, p.gain_before);
    for_pieces<kInColumns>(in_columns(), divide_up(rows, kStep), [&](i32 column, i32 piece) {
      float inputs[kSpan] = {}, samples[kStep] = {};
      load_piece(inputs, column, piece * kAdvance);
      with_phase<kUp>(phase_y, [&](auto phase) { fir<kUp, 1, decltype(phase)::kIs>(samples, inputs, taps); });
      SGO_UNROLL for (int i = 0; i < kStep; i++) shared.rows[piece * kStep + i][G::kLead + column] = samples[i];
    });
  }

  SGO_INLINE void copy_input() {
    constexpr int kPiece = 14;
    static_assert(G::kInRows % kPiece == 0, "pieces must fit");
    for_pieces<kInColumns>(in_columns(), divide_up(rows / kUp + kTapsPerPhase, kPiece), [&](i32 column, i32 piece) {
      float inputs[kPiece] = {};
      load_piece(inputs, column, piece * kPiece);
      SGO_UNROLL for (int i = 0; i < kPiece; i++) shared.input[piece * kPiece + i][column] = inputs[i];
    });
  }

  SGO_INLINE void walk_row() {
    constexpr int kSources = G::kUpFull ? kTapsPerPhase : 1, kCarried = kDownTaps - kDown;
    float* const own = shared.rows[threadIdx.x];
    const float* source = own + G::kLead;
    float up_taps[kSources][kUpTaps], down_taps[kDownTaps];
    if constexpr (G::kUpFull) {
      const i32 position = threadIdx.x + phase_y, first = divide_up(position, kUp);
      source = shared.input[first];
      SGO_UNROLL for (int k = 0; k < kSources; k++) {
        SGO_UNROLL for (int j = 0; j < kUpTaps; j++)
          up_taps[k][j] = tap<float>(call.up_filter, ((first + k) * kUp - position) * kUpTaps + j, kUpTaps * kUpTaps) * p.gain_before;
      }
    } else {
      load_taps(up_taps[0], call.up_filter, 1);
    }
    if constexpr (!G::kDownFull) load_taps(down_taps, call.down_filter, 1);

    const Leaky<float> leaky = leaky_of<float>(p);
    const Signs signs(call, tile.image, tile.channel);
    const i32 row = tile.sample_top + threadIdx.x;
    const SignReader reader(signs, tile.sample_left + call.sign_x, row + call.sign_y, call.sign_mode == kReadSigns);
    u32 word = reader.word(0), next_word = reader.word(1);
    float window[kCarried + kStep] = {};
    SGO_NO_UNROLL for (int step = 0; step < steps; step++) {
      const i32 column = tile.sample_left + step * kStep;
      float samples[kStep] = {};
      with_phase<kUp>(phase_x, [&](auto phase) {
        SGO_UNROLL for (int k = 0; k < kSources; k++) {
          float inputs[G::kReads];
          read_shared<4>(inputs, source + k * G::kInPitch + step * kAdvance);
          fir<kUp, 1, decltype(phase)::kIs>(samples, inputs, up_taps[k]);
        }
      });

      if (call.sign_mode == kReadSigns) {
        const u32 codes = reader.codes(word, next_word);
        word = next_word, next_word = reader.word(step + 2);
        SGO_UNROLL for (int i = 0; i < kStep; i++) samples[i] = leaky.replay(samples[i], codes >> 2 * i);
      } else {
        if (call.sign_mode == kWriteSigns && column < tile.owned_right && row < tile.owned_bottom) {
          u32 codes = 0;
          SGO_UNROLL for (int i = 0; i < kStep; i++) codes |= leaky.code(samples[i]) << 2 * i;
          signs.at(u32(column) / kSamplesPerWord, row) = codes;
        }
        SGO_UNROLL for (int i = 0; i < kStep; i++) samples[i] = leaky.apply(samples[i]);
      }

      if constexpr (G::kDownFull) {
        write_shared<4>(own + step * kStep, samples);
      } else {
        float outputs[G::kWrites] = {};
        SGO_UNROLL for (int i = 0; i < kCarried; i++) window[i] = window[i + kStep];
        SGO_UNROLL for (int i = 0; i < kStep; i++) window[kCarried + i] = samples[i];
        fir<1, kDown>(outputs, window, down_taps);
        write_shared<4>(own + step * G::kWrites, outputs);
      }
    }
  }

  // Stores outputs from (column, row) of the tile on.
  template <int kRows, int kColumns> SGO_INLINE void store_patch(const float (&values)[kRows][kColumns], i32 column, i32 row) const {
    with_narrow_type(call.target.dtype, [&](auto type) {
      using T = decltype(type);
      const Cursor<T> out = tile.cursor<T>(call.y, tile.left + column, tile.top + row);
      SGO_UNROLL for (int i = 0; i < kRows; i++) {
        SGO_UNROLL for (int k = 0; k < kColumns; k++)
          store_if(row + i < tile.height && (k == 0 || column + k < tile.width), (k ? out.right(k) : out).down(i).address, narrow<T>(values[i][k]));
      }
    });
  }

  SGO_INLINE void downsample_columns() {
    constexpr int kPiece = kDown == 2 ? 12 : 6;
    float taps[kDownTaps];
    load_taps(taps, call.down_filter, gain_after(call));
    for_pieces<G::kWidth>(tile.width, divide_up(tile.height, kPiece), [&](i32 column, i32 piece) {
      // The last piece starts early rather than read past the rows.
      constexpr int kReads = (kPiece - 1) * kDown + kDownTaps;
      const i32 row = min(piece * kPiece, G::kHeight - kPiece);
      float samples[kReads], sums[kPiece] = {}, outputs[kPiece][1];
      SGO_UNROLL for (int i = 0; i < kReads; i++) samples[i] = shared.rows[row * kDown + i][kWarmUp + column];
      fir<1, kDown>(sums, samples, taps);
      SGO_UNROLL for (int i = 0; i < kPiece; i++) outputs[i][0] = sums[i];
      store_patch(outputs, column, row);
    });
  }

  // Each thread takes two columns of seven rows, first with the filter's even rows, then the odd.
  SGO_INLINE void downsample_patches() {
    constexpr int kColumns = 2, kAcross = G::kWidth / kColumns, kRows = G::kHeight * kAcross / kLreluThreads;
    const i32 column = threadIdx.x % kAcross * kColumns, row = threadIdx.x / kAcross * kRows;
    if (column >= tile.width || row >= tile.height) return;
    float sums[kRows][kColumns] = {};
    SGO_NO_UNROLL for (int parity = 0; parity < kDown; parity++) {
      float taps[kTapsPerPhase][kDownTaps];
      SGO_UNROLL for (int k = 0; k < kTapsPerPhase; k++) read_shared<4>(taps[k], shared.down_taps[k * kDown + parity]);
      SGO_UNROLL for (int i = 0; i < kRows + kTapsPerPhase - 1; i++) {
        float samples[16];
        read_shared<4>(samples, &shared.rows[(row + i) * kDown + parity][column * kDown]);
        SGO_UNROLL for (int k = 0; k < kTapsPerPhase; k++) if (is_inside(i - k, kRows)) fir<1, kDown>(sums[i - k], samples, taps[k]);
      }
    }
    store_patch(sums, column, row);
  }

  const FilteredLreluParams& p;
  const FilteredLreluCall& call;
  const Tile tile;
  typename G::Shared& shared;
  const i32 steps, rows;  // of samples that this tile needs
  const i32 in_left, in_top, phase_x, phase_y;
};

}  // namespace sgo
