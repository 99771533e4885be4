#include <math.h>

#include "common/factor.h"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

#if defined(SGO_AVX2) && defined(__AVX2__)
EXPORT float sgo_scale_avx2(float x) { return x * kFactor; }
#else
EXPORT float sgo_scale(float x) { return tanhf(x) * kFactor; }
#endif
