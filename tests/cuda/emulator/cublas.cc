// The stand-in for cuBLASLt.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "tests/cuda/emulator/machine.h"

struct cublasLtContext {  // NOLINT(readability-identifier-naming): the name is cuBLAS's.
  int gpu = 0;
};

namespace troupe::emulator {
namespace {

// What lies in cuBLAS's opaque structs.

struct Layout {
  cudaDataType type;
  Index rows;
  Index cols;
  Index leading;
};

struct Description {
  cublasComputeType_t compute;
  cudaDataType scale_type;
  std::array<cublasOperation_t, 2> operations;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

/// An algorithm is the limits that it was chosen under.
struct Limits {
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
  std::uint64_t workspace_bytes = 0;
  std::uint32_t ways_to_split = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::int32_t splits = 1;  ///< Of the depth.
};

template <class Content, class Opaque>
Content content_of(const Opaque* opaque) {
  Content content;
  std::memcpy(static_cast<void*>(&content), opaque, sizeof content);
  return content;
}

template <class Content, class Opaque>
cublasStatus_t put(Opaque* opaque, const Content& content) {
  static_assert(sizeof(Content) <= sizeof(Opaque));
  std::memcpy(opaque, &content, sizeof content);
  return CUBLAS_STATUS_SUCCESS;
}

/// Column-major, with `rows` and `cols` as they are after the operation.
template <class T>
class Operand {
 public:
  Operand(const void* pointer, const Layout& layout, cublasOperation_t operation,
          std::uint32_t alignment)
      : rows(operation == CUBLAS_OP_N ? layout.rows : layout.cols),
        cols(operation == CUBLAS_OP_N ? layout.cols : layout.rows),
        is_bfloat16_(layout.type == CUDA_R_16BF),
        row_step_(operation == CUBLAS_OP_N ? 1 : layout.leading),
        col_step_(operation == CUBLAS_OP_N ? layout.leading : 1) {
    const Index size = is_bfloat16_ ? 2 : sizeof(T);
    data = resolve(pointer, ((layout.cols - 1) * layout.leading + layout.rows) * size);
    require((reinterpret_cast<std::uintptr_t>(pointer) | (layout.leading * size)) % alignment == 0,
            "a matrix is less aligned than cuBLAS was told");
  }

  [[nodiscard]] T& place(Index row, Index col) const {
    return reinterpret_cast<T*>(data)[row * row_step_ + col * col_step_];
  }
  [[nodiscard]] T value(Index row, Index col, bool is_tf32) const {
    if (is_bfloat16_) {
      const auto* halves = reinterpret_cast<const std::uint16_t*>(data);
      return std::bit_cast<float>(std::uint32_t{halves[row * row_step_ + col * col_step_]} << 16);
    }
    if (!is_tf32) return place(row, col);
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(place(row, col)));
    return std::bit_cast<float>((bits + 0x1000) & ~0x1FFFU);
  }

  Index rows;
  Index cols;
  std::byte* data = nullptr;

 private:
  bool is_bfloat16_;
  Index row_step_;
  Index col_step_;
};

template <class T>
struct Product {
  T alpha, beta;
  Operand<T> a, b, c, d;
  bool is_tf32;
  const T* bias;

  bool operator()() const {
    const Index m = a.rows;
    std::vector<T> packed(m * a.cols);
    for (Index at = 0; at < m * a.cols; ++at) packed[at] = a.value(at % m, at / m, is_tf32);
    std::vector<T> sums(m);
    for (Index col = 0; col < d.cols; ++col) {
      std::ranges::fill(sums, 0);
      for (Index depth = 0; depth < a.cols; ++depth) {
        const T factor = b.value(depth, col, is_tf32);
        for (Index row = 0; row < m; ++row) sums[row] += packed[depth * m + row] * factor;
      }
      // With a beta of 0, C is not read.
      for (Index row = 0; row < m; ++row) {
        d.place(row, col) = alpha * sums[row] + (beta == 0 ? 0 : beta * c.place(row, col)) +
                            (bias == nullptr ? 0 : bias[row]);
      }
    }
    return true;
  }
};

void check_layouts(const Description& product, const std::array<Layout, 4>& layouts,
                   bool in_place) {
  const auto& [a, b, c, d] = layouts;
  const cudaDataType real = product.compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
  const bool is_mixed = a.type == CUDA_R_16BF && product.compute == CUBLAS_COMPUTE_32F;
  require(a.type == b.type && (a.type == real || is_mixed) && c.type == real && d.type == real &&
              product.scale_type == real,
          "cuBLAS does not support these types together");
  for (const Layout& layout : layouts) {
    require(layout.rows > 0 && layout.cols > 0, "empty products are not emulated");
    require(layout.leading >= layout.rows, "cuBLAS was given a leading dimension of {} for {} rows",
            layout.leading, layout.rows);
  }
  require(c.rows == d.rows && c.cols == d.cols && (!in_place || c.leading == d.leading),
          "a product's addend is not like its result");
}

}  // namespace
}  // namespace troupe::emulator

using namespace troupe;
using namespace troupe::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext{current_gpu()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  auto lock = lock_machine();
  require(handle->gpu == current_gpu(), "a cuBLAS handle was destroyed on another GPU");
  wait_for_gpu(lock);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t /*size*/,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t leading) {
  return put(layout, Layout{type, static_cast<Index>(rows), static_cast<Index>(cols), leading});
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, size_t /*size*/,
                                               cublasComputeType_t compute, cudaDataType scale) {
  return put(product, Description{compute, scale, {CUBLAS_OP_N, CUBLAS_OP_N}});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t size) {
  const bool is_pointer = attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER;
  if (size != (is_pointer ? 8U : 4U)) return CUBLAS_STATUS_INVALID_VALUE;
  auto description = content_of<Description>(product);
  if (is_pointer) {
    std::memcpy(static_cast<void*>(&description.bias), value, size);
  } else if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) {
    std::memcpy(&description.epilogue, value, size);
  } else {
    std::memcpy(&description.operations.at(attribute - CUBLASLT_MATMUL_DESC_TRANSA), value, size);
  }
  return put(product, description);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t limits,
                                                     size_t /*size*/) {
  return put(limits, Limits());
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t size) {
  auto limits = content_of<Limits>(preference);
  const bool is_workspace = attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
  if (size != (is_workspace ? 8U : 4U)) return CUBLAS_STATUS_INVALID_VALUE;
  if (is_workspace) {
    std::memcpy(&limits.workspace_bytes, value, size);
  } else if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    std::memcpy(&limits.ways_to_split, value, size);
  } else {
    std::memcpy(&limits.alignments.at(attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                value, size);
  }
  return put(preference, limits);
}

// It offers the algorithm that splits the depth wherever it may, and has no bias in float64, so
// that both of the caller's second tries are run.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t preference, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  const auto description = content_of<Description>(product);
  if (description.compute == CUBLAS_COMPUTE_64F && description.bias != nullptr) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  auto limits = content_of<Limits>(preference);
  limits.splits = limits.ways_to_split == CUBLASLT_REDUCTION_SCHEME_NONE ? 1 : 2;
  *found = 1;
  return put(&results->algo, limits);
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    void* value, size_t size, size_t* /*written*/) {
  if (size != sizeof(std::int32_t)) return CUBLAS_STATUS_INVALID_VALUE;
  *static_cast<std::int32_t*>(value) =
      attribute == CUBLASLT_ALGO_CONFIG_ID ? 66 : content_of<Limits>(algorithm).splits;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t described,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const auto lock = lock_machine();
  const auto description = content_of<Description>(described);
  const auto limits = content_of<Limits>(algorithm);
  const std::array layouts{content_of<Layout>(a_layout), content_of<Layout>(b_layout),
                           content_of<Layout>(c_layout), content_of<Layout>(d_layout)};
  require(handle->gpu == current_gpu(), "a cuBLAS handle was used on another GPU");
  check_layouts(description, layouts, c == d);
  resolve(workspace, static_cast<Index>(workspace_bytes));
  require(workspace_bytes >= limits.workspace_bytes &&
              reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
          "cuBLAS's workspace is too small, or not aligned");
  ++counts_of(current_gpu()).products;
  const bool is_double = description.compute == CUBLAS_COMPUTE_64F;
  with_real_type(is_double ? DType::kFloat64 : DType::kFloat32, [&]<class T>() {
    // In the default pointer mode, alpha and beta are on the host and are read at once.
    const std::byte* bias = description.epilogue == CUBLASLT_EPILOGUE_BIAS
                                ? resolve(description.bias, layouts[3].rows * Index{sizeof(T)})
                                : nullptr;
    const Product<T> product{*static_cast<const T*>(alpha),
                             *static_cast<const T*>(beta),
                             {a, layouts[0], description.operations[0], limits.alignments[0]},
                             {b, layouts[1], description.operations[1], limits.alignments[1]},
                             {c, layouts[2], CUBLAS_OP_N, limits.alignments[2]},
                             {d, layouts[3], CUBLAS_OP_N, limits.alignments[3]},
                             description.compute == CUBLAS_COMPUTE_32F_FAST_TF32,
                             reinterpret_cast<const T*>(bias)};
    require(product.a.cols == product.b.rows && product.a.rows == product.d.rows &&
                product.b.cols == product.d.cols,
            "the shapes of a product do not agree");
    require(product.a.cols % limits.splits == 0,
            "cuBLAS is wrong where it splits a depth unevenly");
    require(d != a && d != b, "cuBLAS cannot write a product over its operand");
    trace(
        fmt::format("a product of {} by {} by {}", product.d.cols, product.a.cols, product.d.rows));
    queue_of(stream)->push_kernel(product);
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
