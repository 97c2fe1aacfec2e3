#pragma once

// What NVRTC adds to C++. The emulated NVRTC includes it before the source that it is given.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

struct uint3 {
  unsigned x, y, z;
};
using dim3 = uint3;

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "tests/cuda/emulator/intrinsics.h"

extern "C" {
double exp(double);
double log(double);
double sqrt(double);
double erf(double);
}
inline float exp(float x) { return __builtin_expf(x); }
inline float log(float x) { return __builtin_logf(x); }
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline float erf(float x) { return __builtin_erff(x); }

template <class Parameter>
Parameter parameter_of(void (*kernel)(Parameter));
