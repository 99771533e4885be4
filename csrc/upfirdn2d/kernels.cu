// The GPU kernels of upfirdn2d, by the names that launch.cpp uses.
#include "upfirdn2d/general.cuh"
#include "upfirdn2d/separable.cuh"
#include "upfirdn2d/window.cuh"

namespace sgo {

// `bounds` are (threads) or (threads, resident blocks).
#define SGO_DEFINE(name, bounds, ...) \
  SGO_KERNEL bounds upfirdn2d_##name(Upfirdn2dParams p) { __VA_ARGS__(p); }

#define SGO_WINDOWS(T, suffix, name, access, bounds)                \
  SGO_DEFINE(name##_blur_##suffix, bounds, window<T, access, 1, 1>) \
  SGO_DEFINE(name##_up_##suffix, bounds, window<T, access, 2, 1>)   \
  SGO_DEFINE(name##_down_##suffix, bounds, window<T, access, 1, 2>)

#define SGO_GENERAL(T, suffix) SGO_DEFINE(general_##suffix, (kUpfirdn2dThreads), general<T>)
SGO_FOR_UP_TO_32_BIT(SGO_GENERAL)
SGO_DEFINE(general_f64, (kUpfirdn2dThreads, 2), general<double>)  // or some compilers would spill

// CUDA 11.1 needs more registers, and takes too few where it may choose.
#if __CUDACC_VER_MAJOR__ == 11 && __CUDACC_VER_MINOR__ < 3
#define SGO_PACKED_BOUNDS (kUpfirdn2dThreads, 2)
constexpr int kWideInterleavedBlocks = 2;
#else
#define SGO_PACKED_BOUNDS (kUpfirdn2dThreads)
constexpr int kWideInterleavedBlocks = 3;
#endif

#define SGO_TUNED(T, suffix)                                                                     \
  SGO_WINDOWS(T, suffix, strided, kStrided, (kUpfirdn2dThreads))                                 \
  SGO_WINDOWS(T, suffix, interleaved, kInterleaved,                                              \
              (kUpfirdn2dThreads, resident_blocks(sizeof(T) == 2 ? 4 : kWideInterleavedBlocks))) \
  SGO_DEFINE(separable_up_##suffix, (kUpfirdn2dThreads), separable<T, 2, 1>)                     \
  SGO_DEFINE(separable_down_##suffix, (kUpfirdn2dThreads), separable<T, 1, 2>)
SGO_FOR_UP_TO_32_BIT(SGO_TUNED)

#define SGO_PACKED(T, suffix)                                                      \
  SGO_WINDOWS(T, suffix, packed, kPacked, SGO_PACKED_BOUNDS)                       \
  SGO_DEFINE(staged_blur_##suffix, (kMaxStagingThreads), window<T, kStaged, 1, 1>) \
  SGO_DEFINE(staged_up_##suffix, (kMaxStagingThreads), window<T, kStaged, 2, 1>)
SGO_FOR_16_BIT(SGO_PACKED)
SGO_WINDOWS(float, f32, planar, kPlanar, (kUpfirdn2dThreads))
SGO_DEFINE(planar_up_and_add_f32, (kUpfirdn2dThreads), window<float, kPlanar, 2, 1, true>)

}  // namespace sgo
