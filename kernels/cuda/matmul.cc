// Products through cuBLASLt, which unlike cuBLAS adds a bias or another matrix without a copy.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <optional>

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

/// `bias` may be null.
cublasLtMatmulDescOpaque_t describe(const kernels::MatMul& args, const std::byte* bias,
                                    ProductPrecision precision) {
  const bool is_double = args.out.dtype == DType::kFloat64;
  const cublasComputeType_t single =
      precision == ProductPrecision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDescOpaque_t product{};
  check_blas(cublasLtMatmulDescInit(&product, is_double ? CUBLAS_COMPUTE_64F : single,
                                    is_double ? CUDA_R_64F : CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulDescSetAttribute(&product, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, args.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, args.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<std::uintptr_t>(bias));
  }
  return product;
}

Index depth_of(const kernels::MatMul& args) { return args.transpose_a ? args.a.rows : args.a.cols; }

/// On Hopper and later, algorithm 66 can be wrong if it splits the depth unevenly (NVIDIA's issue
/// 6580689, from cuBLAS 12.6.3 until 13.8).
bool is_sound(const cublasLtMatmulAlgo_t& algorithm, Index depth) {
  const auto get = [&](cublasLtMatmulAlgoConfigAttributes_t attribute) {
    std::int32_t value = 0;
    check_blas(
        cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof value, nullptr));
    return value;
  };
  return get(CUBLASLT_ALGO_CONFIG_ID) != 66 ||
         depth % std::max(get(CUBLASLT_ALGO_CONFIG_SPLITK_NUM), 1) == 0;
}

/// The choice follows from shapes and alignments, and cuBLAS caches it.
std::optional<cublasLtMatmulAlgo_t> choose_algorithm(const Blas& blas, cublasLtMatmulDesc_t product,
                                                     std::array<BlasMatrix, 4>& matrices,
                                                     Index depth) {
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
  for (const std::uint32_t ways_to_split :
       {CUBLASLT_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_NONE}) {
    limit(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, ways_to_split);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(blas.handle, product, &a.layout, &b.layout, &c.layout,
                                       &d.layout, &limits, 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_blas(status);
    if (found > 0 && is_sound(best.algo, depth)) return best.algo;
  }
  return std::nullopt;
}

/// Returns false, with nothing written, if cuBLAS has no way to take the addend where it is.
bool try_product(CudaStream& stream, const kernels::MatMul& args) {
  const View& out = args.out;
  // A repeated row cannot be a matrix with a leading dimension of 0 before cuBLAS 13.3 (NVIDIA's
  // issue 5845724), nor the bias of one column before 12.8.4 (5104822).
  const bool has_bias = args.addend.data != nullptr && args.addend.stride == 0 && out.rows > 1;
  const bool adds_matrix = args.addend.data != nullptr && !has_bias;
  if (has_bias && out.cols == 1) return false;

  Scratch scratch(stream);
  std::array<ConstView, 3> reads{ConstView(), ConstView(), args.addend};
  // It computes b' a'.
  std::array matrices{operand_of(args.b, stream, scratch, reads[0]),
                      operand_of(args.a, stream, scratch, reads[1]),
                      BlasMatrix(adds_matrix ? args.addend : out), BlasMatrix(out)};
  cudaStream_t handle = stream.handle_for(reads, std::array<ConstView, 1>{out});
  if (!stream.blas()) stream.blas() = std::make_shared<Blas>(stream.device());
  const Blas& blas = *stream.blas();
  cublasLtMatmulDescOpaque_t product =
      describe(args, has_bias ? args.addend.data : nullptr, stream.product_precision());
  const auto algorithm = choose_algorithm(blas, &product, matrices, depth_of(args));
  if (!algorithm) return false;
  with_real_type(out.dtype, [&, chosen = *algorithm]<class T>() {
    const T alpha = 1;
    const T beta = adds_matrix ? 1 : 0;
    auto& [a, b, c, d] = matrices;
    check_blas(cublasLtMatmul(blas.handle, &product, &alpha, a.data, &a.layout, b.data, &b.layout,
                              &beta, c.data, &c.layout, out.data, &d.layout, &chosen,
                              blas.workspace.get(), kWorkspaceBytes, handle));
  });
  return true;
}

void matmul(CudaStream& stream, const kernels::MatMul& args) {
  if (args.out.bytes() == 0) return;
  const Stream::Batch batch(stream);  // The two operands are rounded in one launch.
  if (depth_of(args) > 0 && try_product(stream, args)) return;
  stream.launch(args.addend.data == nullptr ? kernels::fill(args.out, 0)
                                            : kernels::copy(args.addend, args.out));
  kernels::MatMul in_place = args;
  in_place.addend = args.out;
  if (depth_of(args) > 0 && !try_product(stream, in_place)) check_blas(CUBLAS_STATUS_NOT_SUPPORTED);
}

}  // namespace

void add_matmul_kernels(KernelTable& table) { table.add(matmul); }

}  // namespace troupe::cuda
