#include "kernels/cuda/jit/source.h"

#include <algorithm>

namespace troupe::cuda {

std::string statements_of(const expr::Function& function, std::span<const std::string> inputs,
                          std::size_t first_constant, std::string_view indent) {
  std::string text;
  for (int place = 0; const auto& [primitive, of] : function.instructions) {
    text += fmt::format("{}const T t{} = ", indent, place++);
    const int last = expr::arity(primitive) - 1;
    if (primitive == expr::Primitive::kInput) {
      text += inputs[of[0]];
    } else if (primitive == expr::Primitive::kConstant) {
      text += fmt::format("job.constants[{}].value", first_constant + of[0]);
    } else {
      text += fmt::format("evaluate(troupe::expr::Primitive::k{}, t{}, t{}, t{})",
                          name_of(primitive), of[0], of[std::min(1, last)], of[last]);
    }
    text += ";\n";
  }
  return text;
}

}  // namespace troupe::cuda
