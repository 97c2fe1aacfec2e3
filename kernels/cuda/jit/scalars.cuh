#pragma once

// What every generated kernel includes: kernels/math on floats and doubles, and the fields of a
// job. NVRTC has no standard library.

#include "kernels/cuda/jobs.cuh"
#include "kernels/expr/primitive.h"

#define TROUPE_MATH __device__ __forceinline__

namespace troupe::cuda {

template <class T>
TROUPE_MATH T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

/// NaN if either is, unlike CUDA's own.
template <class T>
TROUPE_MATH T max(T a, T b) {
  return a < b || b != b ? b : a;
}

#include "kernels/math/primitives.inl.h"

template <class T>
struct Matrix {
  T* data;
  long stride;
};

template <class T>
struct alignas(8) Constant {
  T value;
};

/// Neighbours in a row, which one instruction moves.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Lanes {
  T at[kCount];  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace troupe::cuda
