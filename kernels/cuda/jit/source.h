#pragma once

// What the writers of CUDA source share.

#include <bit>
#include <span>
#include <string>
#include <vector>

#include "kernels/expr/expression.h"
#include "kernels/view.h"

namespace troupe::cuda {

/// In one kernel. NVRTC's time grows much faster than their number.
inline constexpr std::size_t kMostInstructions = 400;

constexpr std::string_view c_type_of(DType dtype) {
  return dtype == DType::kFloat32 ? "float" : "double";
}

/// Statements that compute a function in the type T. They define `t` and the number of each
/// instruction, so an output is `t` and its entry in `Function::outputs`. The function's constants
/// are those of the job from `first_constant` on.
std::string statements_of(const expr::Function& function, std::span<const std::string> inputs,
                          std::size_t first_constant, std::string_view indent);

/// A generated kernel's job, field by field; see scalars.cuh.
class JobWriter {
 public:
  static constexpr Index kWord = sizeof(Index);

  void clear() { words_.clear(); }

  void add(Index number) { words_.push_back(number); }
  void add(const void* pointer) { add(std::bit_cast<Index>(pointer)); }
  void add_matrix(ConstView view) {
    add(view.data);
    add(view.stride);
  }
  void add_constant(double value, DType dtype) {
    add(dtype == DType::kFloat64 ? std::bit_cast<Index>(value)
                                 : Index{std::bit_cast<std::uint32_t>(static_cast<float>(value))});
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(words_));
  }

 private:
  std::vector<Index> words_;
};

}  // namespace troupe::cuda
