// The GPU kernels of filtered_lrelu, by the names that launch.cpp uses.
#include "filtered_lrelu/general.cuh"
#include "filtered_lrelu/streaming.cuh"
#if __CUDA_ARCH__ >= 750
#include "filtered_lrelu/matrix.cuh"
#endif

namespace sgo {

// Kernels that would spill a few registers with their usual count of blocks.
template <class G>
constexpr bool kIsTight =
    kIsSame<G, StreamingTile<Shape<4, false, 2, false>>> ||
    (kIsSame<G, StreamingTile<Shape<2, false, 2, false>>> &&
     (__CUDA_ARCH__ == 1000 || __CUDACC_VER_MAJOR__ >= 12)) ||
    (kIsSame<G, StreamingTile<Shape<2, true, 4, false>>> && __CUDA_ARCH__ == 800) ||
    (kIsSame<G, MatrixTile<Shape<4, false, 2, false>, kWriteSigns>> &&
     (__CUDA_ARCH__ == 800 || __CUDACC_VER_MAJOR__ >= 12)) ||
    (kIsSame<G, MatrixTile<Shape<2, true, 4, false>, kReadSigns>> && __CUDA_ARCH__ == 1000 &&
     __CUDACC_VER_MAJOR__ >= 13);

// Consumer GPUs also have shared memory for fewer blocks.
template <class G>
constexpr int kBlocksOf =
    kIsDataCentreGpu
        ? G::kBlocks - kIsTight<G>
        : min<int>(resident_blocks(G::kBlocks), 100 * 1024 / sizeof(typename G::Shared));

#define SGO_DEFINE(name, blocks, ...) \
  SGO_KERNEL(kLreluThreads, blocks) filtered_lrelu_##name(FilteredLreluParams p) { __VA_ARGS__; }

#define SGO_GENERAL(T, suffix) SGO_DEFINE(general_##suffix, 4, general<T>(p))
SGO_FOR_ALL_DTYPES(SGO_GENERAL)

#define SGO_POINTWISE(T, suffix) SGO_DEFINE(pointwise_##suffix, 8, pointwise<T>(p))
SGO_FOR_UP_TO_32_BIT(SGO_POINTWISE)

#define SGO_STREAMING(name, ...)                                               \
  SGO_DEFINE(streaming_##name, (kBlocksOf<StreamingTile<Shape<__VA_ARGS__>>>), \
             Streaming<Shape<__VA_ARGS__>>(p).run())
SGO_FORWARD_SHAPES(SGO_STREAMING)
SGO_BACKWARD_ONLY_SHAPES(SGO_STREAMING)

// Before 11.6, CUDA needs more registers for these on sm_75 and sm_80.
constexpr bool kIsEarlyCuda = __CUDACC_VER_MAJOR__ == 11 && __CUDACC_VER_MINOR__ < 6;
template <class G>
constexpr int kMatrixBlocksOf =
    kIsEarlyCuda ? min(kBlocksOf<G>, kHasAsyncCopies ? G::kBlocks - 1 : 3) : kBlocksOf<G>;

#define SGO_TYPED_MATRIX(name, T, mode, ...)                                \
  SGO_DEFINE(name, (kMatrixBlocksOf<MatrixTile<Shape<__VA_ARGS__>, mode>>), \
             matrix<T, Shape<__VA_ARGS__>, mode>(p))
#if __CUDA_ARCH__ >= 800
#define SGO_MATRIX(name, ...)                        \
  SGO_TYPED_MATRIX(name##_f16, Float16, __VA_ARGS__) \
  SGO_TYPED_MATRIX(name##_bf16, BFloat16, __VA_ARGS__)
#elif __CUDA_ARCH__ >= 750
#define SGO_MATRIX(name, ...) SGO_TYPED_MATRIX(name##_f16, Float16, __VA_ARGS__)
#else
#define SGO_MATRIX(name, ...)
#endif
#define SGO_FORWARD(name, ...)                     \
  SGO_MATRIX(matrix_##name, kNoSigns, __VA_ARGS__) \
  SGO_MATRIX(matrix_write_##name, kWriteSigns, __VA_ARGS__)
#define SGO_BACKWARD(name, ...) SGO_MATRIX(matrix_read_##name, kReadSigns, __VA_ARGS__)
SGO_FORWARD_SHAPES(SGO_FORWARD)
SGO_BACKWARD_SHAPES(SGO_BACKWARD)

}  // namespace sgo
