// What the lowering computes is tested under ONNX Runtime, in tests/launcher/test_onnx*.py.

#include <gmock/gmock.h>

#include "core/export/onnx_lowering.h"
#include "core/ops/ops.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

TEST(OnnxLowering, RefusesAnOpThatHasNoFormByItsName) {
  Graph graph;
  const Value x = graph.leaf("x", {.layout = graph.examples_layout(), .width = 3});
  const Value y = ops::scale(ops::sum_rows(x), 2);
  onnx::OnnxGraph onnx;
  onnx::Lowering lowering(graph, std::span(&y, 1), onnx, {});
  lowering.bind(x, "x");
  EXPECT_THAT(error_of([&] { lowering(y); }), ::testing::HasSubstr("the op 'sum_rows' cannot be"));
}

}  // namespace
}  // namespace troupe::test
