// The kernels of convolutions.h, by the names that launch_convolutions.cpp uses.
#pragma once

#include "modulated_conv2d/small_convolution.cuh"
#include "modulated_conv2d/thin.cuh"
#if __CUDA_ARCH__ >= 750
#include "modulated_conv2d/tiled_convolution.cuh"
#include "modulated_conv2d/upsampling_convolution.cuh"
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "modulated_conv2d/warpgroup_convolution.cuh"
#include "modulated_conv2d/warpgroup_upsampling.cuh"
#endif

namespace sgo {

#define SGO_THIN_KERNEL(name, ...) \
  SGO_KERNEL(kThinThreads, 2) modulated_thin_##name(ThinParams p) { __VA_ARGS__; }
#define SGO_THIN_KERNELS(T, suffix)                          \
  SGO_THIN_KERNEL(to_few_##suffix, ThinBlock<T>(p).to_few()) \
  SGO_THIN_KERNEL(from_few_##suffix, ThinBlock<T>(p).from_few())
SGO_FOR_UP_TO_32_BIT(SGO_THIN_KERNELS)

SGO_KERNEL(kTeamThreads, 2) modulated_small_f32(SmallConvolutionParams p) {
  SmallConvolution(p).run();
}

#define SGO_TILES_KERNEL(name, ...)                                                                \
  SGO_KERNEL(kTileThreads, kResidentTileBlocks) modulated_tiles_##name(TiledConvolutionParams p) { \
    TiledConvolution<__VA_ARGS__>(p).run();                                                        \
  }
#define SGO_ALIGNED_TILES(T, suffix)                 \
  SGO_TILES_KERNEL(aligned_32_##suffix, T, 32, true) \
  SGO_TILES_KERNEL(aligned_64_##suffix, T, 64, true)
#define SGO_EVEN_TILES(T, suffix)                  \
  SGO_TILES_KERNEL(even_32_##suffix, T, 32, false) \
  SGO_TILES_KERNEL(even_64_##suffix, T, 64, false)
SGO_FOR_MATRICES(SGO_ALIGNED_TILES)
SGO_FOR_16_BIT_MATRICES(SGO_EVEN_TILES)

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define SGO_WARPGROUPS_KERNEL(T, suffix, kind, is_aligned, outputs)              \
  SGO_KERNEL((WarpgroupTile<T, outputs>::kThreads), 1)                           \
  modulated_warpgroups_##kind##_##outputs##_##suffix(TiledConvolutionParams p) { \
    WarpgroupConvolution<T, outputs, is_aligned>(p).run();                       \
  }
SGO_FOR_WARPGROUP_TILES(SGO_WARPGROUPS_KERNEL)

SGO_KERNEL(UpsamplingStrip::kThreads, 1)
modulated_warpgroups_upsampling_f16(WarpgroupUpsamplingParams p) { WarpgroupUpsampling(p).run(); }
#define SGO_IS_TAKEN(p) \
  (p.skips_separable && UpsamplingFilter(p.call.filter, p.activation.gain).is_separable())
#else
#define SGO_IS_TAKEN(p) false
#endif

#define SGO_UPSAMPLING_KERNEL(T, suffix)                         \
  SGO_KERNEL(kTileThreads, kResidentTileBlocks)                  \
  modulated_upsampling_##suffix(UpsamplingConvolutionParams p) { \
    if (!SGO_IS_TAKEN(p)) UpsamplingConvolution<T>(p).run();     \
  }
// It is slow to compile, and no StyleGAN uses bfloat16.
#if __CUDA_ARCH__ >= 750
SGO_UPSAMPLING_KERNEL(Float16, f16)
#endif
#if __CUDA_ARCH__ >= 800
SGO_UPSAMPLING_KERNEL(float, f32)
#endif

}  // namespace sgo
