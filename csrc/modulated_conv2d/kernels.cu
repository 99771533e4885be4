// The GPU kernels of modulated_conv2d, by the names that the launchers use.
#include "modulated_conv2d/blur_pass.cuh"
#include "modulated_conv2d/convolution_kernels.cuh"
#include "modulated_conv2d/fit.cuh"
#include "modulated_conv2d/passes.cuh"
#include "modulated_conv2d/team.cuh"
#include "modulated_conv2d/thin.cuh"
#if __CUDA_ARCH__ >= 800
#include "modulated_conv2d/split.cuh"
#endif
#if __CUDA_ARCH__ >= 750
#include "modulated_conv2d/tiled_weight_gradient.cuh"
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "modulated_conv2d/warpgroup_weight_gradient.cuh"
#endif

namespace sgo {

// `bounds` are (threads) or (threads, resident blocks).
#define SGO_DEFINE(name, Params, bounds, ...) \
  SGO_KERNEL bounds modulated_##name(Params p) { __VA_ARGS__; }

// Before Turing, float64's would spill with the registers of two blocks.
template <class W>
constexpr int kGradientBlocks = sizeof(W) == 8 && __CUDA_ARCH__ < 750 ? 1 : 2;

// Those of float32 serve 16-bit images too.
#define SGO_OVER_WEIGHTS(W, suffix)                                                      \
  SGO_DEFINE(keep_##suffix, KeepCall, (kTeamThreads, 2), keep_kernel<W>(p))              \
  SGO_DEFINE(factors_##suffix, PackWeightsCall, (kTeamThreads, 2), factors_kernel<W>(p)) \
  SGO_DEFINE(output_gradients_##suffix, ParameterGradientsCall,                          \
             (kTeamThreads, kGradientBlocks<W>), output_gradients_kernel<W>(p))          \
  SGO_DEFINE(final_sums_##suffix, ParameterGradientsCall, (kTeamThreads, 2),             \
             final_sums_kernel<W>(p))
SGO_OVER_WEIGHTS(float, f32)
SGO_OVER_WEIGHTS(double, f64)

#define SGO_GENERAL(T, suffix)                                                     \
  SGO_DEFINE(pack_##suffix, PackWeightsCall, (kTeamThreads, 2), pack_kernel<T>(p)) \
  SGO_DEFINE(pass_single_##suffix, PassParams<Wide<T>>, (kPassThreads, 3), planar_pass<T, 1>(p))
SGO_FOR_ALL_DTYPES(SGO_GENERAL)

#define SGO_TUNED(T, suffix)                                                         \
  SGO_DEFINE(pass_planar_##suffix, PassParams<float>, (kPassThreads, 3),             \
             planar_pass<T, kPixelsPerThread>(p))                                    \
  SGO_DEFINE(thin_weight_gradient_##suffix, WeightGradientParams, (kPassThreads, 3), \
             thin_weight_gradient<T>(p))
SGO_FOR_UP_TO_32_BIT(SGO_TUNED)

// Before Turing, one of them would spill with the registers of three blocks.
constexpr int kTransposingBlocks = __CUDA_ARCH__ < 750 ? 2 : 3;
#define SGO_TRANSPOSING(name, ...)                                        \
  SGO_DEFINE(name, PassParams<float>, (kPassThreads, kTransposingBlocks), \
             transposing_pass<__VA_ARGS__>(p))
#define SGO_BLURRING(name, ...) \
  SGO_DEFINE(name, BlurPassParams, (kPassThreads, resident_blocks(3)), __VA_ARGS__(p))
// The passes that a backward pass needs, between planar T and channels-last P.
#define SGO_FOR_GRADIENTS(T, P, suffix)                                             \
  SGO_TRANSPOSING(pass_to_pixels_##suffix, T, P, true, kScaleAndFinish)             \
  SGO_TRANSPOSING(pass_to_pixels_gradient_##suffix, T, P, true, kThroughActivation) \
  SGO_TRANSPOSING(pass_to_planes_gradient_##suffix, T, P, false, kScaleAndDot)      \
  SGO_BLURRING(pass_blur_to_planes_##suffix, blur_to_planes<T, P>)                  \
  SGO_BLURRING(pass_blur_to_pixels_##suffix, blur_to_pixels<T, P>)
#define SGO_CHANNELS_LAST(T, suffix)                                     \
  SGO_TRANSPOSING(pass_to_planes_##suffix, T, T, false, kScaleAndFinish) \
  SGO_FOR_GRADIENTS(T, T, suffix)
SGO_FOR_TENSOR_CORE_TYPES(SGO_CHANNELS_LAST)

SGO_DEFINE(measure_f16, FitParams, (kTeamThreads, 2), measure_kernel<Float16>(p))
SGO_DEFINE(fit, FitParams, (kTeamThreads, 1), fit_kernel(p))

#define SGO_GRADIENT(name, ...)                                               \
  SGO_DEFINE(name, WeightGradientParams, (kTileThreads, kResidentTileBlocks), \
             tiled_weight_gradient<__VA_ARGS__>(p))
#define SGO_GRADIENTS(T, suffix)                                \
  SGO_GRADIENT(tiles_weight_gradient_aligned_##suffix, T, true) \
  SGO_GRADIENT(tiles_weight_gradient_even_##suffix, T, false)
SGO_FOR_16_BIT_MATRICES(SGO_GRADIENTS)

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
SGO_DEFINE(warpgroups_weight_gradient_f16, WarpgroupGradientParams, (GradientStrip::kThreads, 1),
           WarpgroupWeightGradient(p).run())
#endif

#if __CUDA_ARCH__ >= 800
SGO_GRADIENT(tiles_weight_gradient_aligned_f32, float, true)

SGO_DEFINE(measure_f32, FitParams, (kTeamThreads, 2), measure_kernel<float>(p))
SGO_FOR_GRADIENTS(float, Float16, narrowed_f32)

SGO_DEFINE(split_convolution_f32, SplitParams, (kSplitThreads, 1),
           split_product<SplitConvolution>(p))
SGO_DEFINE(split_weight_gradient_f32, SplitParams, (kSplitThreads, 1),
           split_product<SplitWeightGradient>(p))
SGO_DEFINE(split_sum_f32, SplitParams, (kSplitThreads, 2), add_split_parts(p))
#endif

}  // namespace sgo
