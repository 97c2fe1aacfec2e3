// The stand-in for cuBLAS.

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "tests/cuda/emulator/machine.h"

struct cublasContext {  // NOLINT(readability-identifier-naming): the name is cuBLAS's.
  int gpu = 0;
  cudaStream_t stream = nullptr;
};

namespace troupe::emulator {
namespace {

/// Column-major, with `rows` and `cols` as they are after the operation.
template <class T>
class Operand {
 public:
  Operand(const void* pointer, Index rows, Index cols, Index leading, cublasOperation_t operation)
      : row_step_(operation == CUBLAS_OP_N ? 1 : leading),
        col_step_(operation == CUBLAS_OP_N ? leading : 1),
        count_((rows - 1) * row_step_ + (cols - 1) * col_step_ + 1),
        data_(reinterpret_cast<T*>(resolve(pointer, count_ * sizeof(T)))) {
    const Index stored_rows = operation == CUBLAS_OP_N ? rows : cols;
    require(leading >= stored_rows, "cuBLAS was given a leading dimension of {} for {} rows",
            leading, stored_rows);
  }

  T& operator()(Index row, Index col) const { return data_[row * row_step_ + col * col_step_]; }

  [[nodiscard]] bool starts_with(const Operand& other) const { return data_ == other.data_; }

 private:
  Index row_step_;
  Index col_step_;
  Index count_;
  T* data_;
};

template <class T>
T operand_value(T value, bool is_tf32) {
  if (!is_tf32) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(static_cast<float>(value)) + 0x1000) &
                              ~0x1FFFU);
}

template <class T>
struct Product {
  Index m, n, k;
  T alpha, beta;
  Operand<T> a, b, c;
  bool is_tf32;

  bool operator()() const {
    std::vector<T> packed(m * k);
    for (Index at = 0; at < m * k; ++at) packed[at] = operand_value(a(at % m, at / m), is_tf32);
    std::vector<T> sums(m);
    for (Index col = 0; col < n; ++col) {
      std::ranges::fill(sums, 0);
      for (Index depth = 0; depth < k; ++depth) {
        const T factor = operand_value(b(depth, col), is_tf32);
        for (Index row = 0; row < m; ++row) sums[row] += packed[depth * m + row] * factor;
      }
      // With a beta of 0, C is not read.
      for (Index row = 0; row < m; ++row) {
        c(row, col) = alpha * sums[row] + (beta == 0 ? 0 : beta * c(row, col));
      }
    }
    return true;
  }
};

}  // namespace
}  // namespace troupe::emulator

using namespace troupe;
using namespace troupe::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{current_gpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  auto lock = lock_machine();
  require(handle->gpu == current_gpu(), "a cuBLAS handle was destroyed on another GPU");
  wait_for_gpu(lock);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                               cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
                               const void* b, cudaDataType b_type, int64_t ldb, const void* beta,
                               void* c, cudaDataType c_type, int64_t ldc,
                               cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const auto lock = lock_machine();
  const bool is_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool is_double = compute == CUBLAS_COMPUTE_64F;
  require(handle->gpu == current_gpu(), "a cuBLAS handle was used on another GPU");
  require(is_tf32 || is_double || compute == CUBLAS_COMPUTE_32F,
          "that compute type is not emulated");
  require(a_type == b_type && b_type == c_type && c_type == (is_double ? CUDA_R_64F : CUDA_R_32F),
          "cuBLAS does not support these types together");
  require(std::min({m, n, k}) > 0, "empty products are not emulated");
  ++counts_of(current_gpu()).products;
  with_real_type(is_double ? DType::kFloat64 : DType::kFloat32, [&]<class T>() {
    // In the default pointer mode, alpha and beta are on the host and are read at once.
    const Product<T> product{m,
                             n,
                             k,
                             *static_cast<const T*>(alpha),
                             *static_cast<const T*>(beta),
                             {a, m, k, lda, a_operation},
                             {b, k, n, ldb, b_operation},
                             {c, m, n, ldc, CUBLAS_OP_N},
                             is_tf32};
    require(!product.c.starts_with(product.a) && !product.c.starts_with(product.b),
            "cuBLAS cannot write a product over its operand");
    queue_of(handle->stream)->push(product);
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
