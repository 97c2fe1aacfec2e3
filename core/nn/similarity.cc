#include "core/nn/similarity.h"

#include "core/ops/ops.h"

namespace troupe::nn {

Value cosine(Value a, Value b) {
  const auto dot = [](Value x, Value y) { return ops::sum_columns(ops::multiply(x, y)); };
  // With one root of the product, the gradient of an empty text would overflow float32.
  return ops::formula("ab / sqrt(max(aa, 1e-16)) / sqrt(max(bb, 1e-16))",
                      {{"ab", dot(a, b)}, {"aa", dot(a, a)}, {"bb", dot(b, b)}});
}

}  // namespace troupe::nn
