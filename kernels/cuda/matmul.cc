// Products through cuBLASLt, which unlike cuBLAS adds a bias or another matrix without a copy.

#include <cublasLt.h>

#include <algorithm>
#include <array>

#include "kernels/cuda/bfloat16.h"
#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/registration.h"
#include "kernels/kernels.h"

namespace troupe::cuda {
namespace {

/// What NVIDIA recommends for Hopper.
constexpr std::uint64_t kWorkspaceBytes = 32 << 20;

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error("cuBLAS failed in a product: {}", cublasLtGetStatusString(status));
  }
}

}  // namespace

struct Blas {
  explicit Blas(Device& device) : workspace(device.allocate(kWorkspaceBytes)) {
    check_blas(cublasLtCreate(&handle));
  }
  Blas(Blas&&) = delete;
  ~Blas() { cublasLtDestroy(handle); }

  Memory workspace;
  cublasLtHandle_t handle = nullptr;
};

namespace {

/// cuBLAS is column-major, so it sees each matrix transposed.
struct BlasMatrix {
  BlasMatrix(const std::byte* start, cudaDataType type, Index element_bytes, Index rows, Index cols,
             Index stride)
      : data(start) {
    // cuBLAS wants at least the width, even of a matrix of one row.
    const Index leading = rows == 1 ? std::max(stride, cols) : stride;
    check_blas(cublasLtMatrixLayoutInit(&layout, type, cols, rows, leading));
    // More than 16 gains nothing, and would make a product's bits depend on its place in memory.
    const auto bits = reinterpret_cast<std::uintptr_t>(start) | (leading * element_bytes) | 16;
    alignment = static_cast<std::uint32_t>(bits & -bits);
  }
  explicit BlasMatrix(ConstView view)
      : BlasMatrix(view.data, view.dtype == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F,
                   size_of(view.dtype), view.rows, view.cols, view.stride) {}

  const std::byte* data;
  cublasLtMatrixLayoutOpaque_t layout{};
  std::uint32_t alignment = 0;  ///< Of each row, in bytes.
};

/// An operand as cuBLAS can take it. `memory` becomes what it then reads.
BlasMatrix operand_of(ConstView view, CudaStream& stream, Scratch& scratch, ConstView& memory) {
  if (view.dtype == DType::kFloat32 && stream.product_precision() == ProductPrecision::kBfloat16) {
    memory = round_to_bfloat16(stream, scratch, view);
    return {memory.data, CUDA_R_16BF, 2, view.rows, view.cols, 2 * memory.stride};
  }
  if (view.rows == 1 || view.stride >= view.cols) return BlasMatrix(memory = view);
  const View spread = scratch.take(view.dtype, view.rows, view.cols);
  stream.launch(kernels::copy(view, spread));
  return BlasMatrix(memory = spread);
}

cublasLtMatmulDescOpaque_t describe(const kernels::MatMul& args, ProductPrecision precision) {
  const bool is_double = args.out.dtype == DType::kFloat64;
  const cublasComputeType_t single =
      precision == ProductPrecision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDescOpaque_t product{};
  check_blas(cublasLtMatmulDescInit(&product, is_double ? CUBLAS_COMPUTE_64F : single,
                                    is_double ? CUDA_R_64F : CUDA_R_32F));
  for (const auto& [attribute, is_transposed] :
       {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, args.transpose_b),
        std::pair(CUBLASLT_MATMUL_DESC_TRANSB, args.transpose_a)}) {
    const cublasOperation_t operation = is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    check_blas(cublasLtMatmulDescSetAttribute(&product, attribute, &operation, sizeof operation));
  }
  return product;
}

/// The choice follows from shapes and alignments, and cuBLAS caches it.
cublasLtMatmulAlgo_t choose_algorithm(const Blas& blas, cublasLtMatmulDesc_t product,
                                      std::array<BlasMatrix, 4>& matrices) {
  cublasLtMatmulPreferenceOpaque_t limits{};
  check_blas(cublasLtMatmulPreferenceInit(&limits));
  const auto limit = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(&limits, attribute, &value, sizeof value));
  };
  auto& [a, b, c, d] = matrices;
  limit(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a.alignment);
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b.alignment);
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c.alignment);
  limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d.alignment);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(blas.handle, product, &a.layout, &b.layout, &c.layout,
                                            &d.layout, &limits, 1, &best, &found));
  if (found == 0) check_blas(CUBLAS_STATUS_NOT_SUPPORTED);
  return best.algo;
}

void matmul(CudaStream& stream, const kernels::MatMul& args) {
  const View& out = args.out;
  const bool adds = args.addend.data != nullptr;
  if (out.rows == 0 || out.cols == 0) return;
  if ((args.transpose_a ? args.a.rows : args.a.cols) == 0) {
    return stream.launch(adds ? kernels::copy(args.addend, out) : kernels::fill(out, 0));
  }

  const Stream::Batch batch(stream);  // The two operands are rounded in one launch.
  Scratch scratch(stream);
  std::array<ConstView, 3> reads{ConstView(), ConstView(), args.addend};
  // It computes b' a'. An addend of one repeated row has a leading dimension of 0.
  std::array matrices{operand_of(args.b, stream, scratch, reads[0]),
                      operand_of(args.a, stream, scratch, reads[1]),
                      BlasMatrix(adds ? args.addend : out), BlasMatrix(out)};
  cudaStream_t handle = stream.handle_for(reads, std::array<ConstView, 1>{out});
  if (!stream.blas()) stream.blas() = std::make_shared<Blas>(stream.device());
  const Blas& blas = *stream.blas();
  cublasLtMatmulDescOpaque_t product = describe(args, stream.product_precision());
  const cublasLtMatmulAlgo_t algorithm = choose_algorithm(blas, &product, matrices);
  with_real_type(out.dtype, [&]<class T>() {
    const T alpha = 1;
    const T beta = adds ? 1 : 0;
    auto& [a, b, c, d] = matrices;
    check_blas(cublasLtMatmul(blas.handle, &product, &alpha, a.data, &a.layout, b.data, &b.layout,
                              &beta, c.data, &c.layout, out.data, &d.layout, &algorithm,
                              blas.workspace.get(), kWorkspaceBytes, handle));
  });
}

}  // namespace

void add_matmul_kernels(KernelTable& table) { table.add(matmul); }

}  // namespace troupe::cuda
