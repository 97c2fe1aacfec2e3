#include <cublas_v2.h>

#include <algorithm>

#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/registration.h"
#include "kernels/kernels.h"

namespace troupe::cuda {
namespace {

void check_blas(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error("cuBLAS failed in {}: {}", doing, cublasGetStatusString(status));
}

cublasHandle_t blas_of(CudaStream& stream) {
  cudaStream_t handle = stream.handle();
  if (!stream.blas()) {
    cublasHandle_t created = nullptr;
    check_blas(cublasCreate(&created), "starting");
    std::shared_ptr<cublasContext> blas(created, cublasDestroy);
    check_blas(cublasSetStream(created, handle), "starting");
    stream.blas() = std::move(blas);
  }
  return stream.blas().get();
}

/// cuBLAS wants at least the width, even of a matrix of one row.
Index leading_dimension(ConstView view) { return std::max(view.stride, view.cols); }

ConstView without_repeated_rows(ConstView view, CudaStream& stream, Scratch& scratch) {
  if (view.rows == 1 || view.stride >= view.cols) return view;
  const View spread = scratch.take(view.dtype, view.rows, view.cols);
  stream.launch(kernels::copy(view, spread));
  return spread;
}

void matmul(CudaStream& stream, const kernels::MatMul& args) {
  const View& out = args.out;
  const Index depth = args.transpose_a ? args.a.rows : args.a.cols;
  const bool adds = args.addend.data != nullptr;
  if (out.rows == 0 || out.cols == 0) return;
  if (adds && args.addend.data != out.data) stream.launch(kernels::copy(args.addend, out));
  if (depth == 0) {
    if (!adds) stream.launch(kernels::fill(out, 0));
    return;
  }

  Scratch scratch(stream);
  const ConstView a = without_repeated_rows(args.a, stream, scratch);
  const ConstView b = without_repeated_rows(args.b, stream, scratch);
  const bool is_double = out.dtype == DType::kFloat64;
  const cudaDataType type = is_double ? CUDA_R_64F : CUDA_R_32F;
  const cublasComputeType_t single =
      stream.allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  with_real_type(out.dtype, [&]<class T>() {
    const T alpha = 1;
    const T beta = adds ? 1 : 0;
    // cuBLAS is column-major, so it sees each matrix transposed, and computes b' a'.
    check_blas(cublasGemmEx_64(blas_of(stream), operation(args.transpose_b),
                               operation(args.transpose_a), out.cols, out.rows, depth, &alpha,
                               b.data, type, leading_dimension(b), a.data, type,
                               leading_dimension(a), &beta, out.data, type, leading_dimension(out),
                               is_double ? CUBLAS_COMPUTE_64F : single, CUBLAS_GEMM_DEFAULT),
               "a product");
  });
}

}  // namespace

void add_matmul_kernels(KernelTable& table) { table.add(matmul); }

}  // namespace troupe::cuda
