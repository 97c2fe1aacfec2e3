#include "core/graph/op_kind.h"

#include <gmock/gmock.h>

#include <array>

#include "core/graph/print.h"
#include "core/ops/concat.h"
#include "core/ops/dropout.h"
#include "core/ops/lookup.h"
#include "core/ops/ops.h"
#include "core/ops/pool.h"

namespace troupe::test {
namespace {

struct UsersOp final : Op {
  [[nodiscard]] std::string_view name() const override { return "mine"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0]};
  }
  void run(const OpCall& /*call*/) const override {}
};

TEST(OpKinds, AreEqualWhenTheKindAndEveryAttributeAre) {
  using ops::Dropout;
  using enum ops::Mask;
  const auto op = make_op<Dropout>(0.5, 7, kPerRow);
  EXPECT_TRUE(*op == *make_op<Dropout>(0.5, 7, kPerRow));
  EXPECT_FALSE(*op == *make_op<Dropout>(0.4, 7, kPerRow));
  EXPECT_FALSE(*op == *make_op<Dropout>(0.5, 8, kPerRow));
  EXPECT_FALSE(*op == *make_op<Dropout>(0.5, 7, kPerSequence));
  EXPECT_TRUE(*make_op<ops::Lookup>() == *make_op<ops::Lookup>());
  EXPECT_FALSE(*make_op<ops::Pool>(PoolKind::kSum) == *make_op<ops::PooledLookup>(PoolKind::kSum));
}

TEST(OpKinds, AnOpThatStatesNoAttributesEqualsOnlyItself) {
  const UsersOp op;
  const Op& same = op;
  EXPECT_TRUE(op == same);
  EXPECT_FALSE(op == UsersOp());
}

TEST(OpKinds, ShowTheirAttributesToPassesAndInPrint) {
  Graph graph;
  const LayoutId tokens = graph.nested_layout("tokens", graph.examples_layout());
  const Value pooled = ops::pool(graph.leaf("x", {.layout = tokens, .width = 3}), PoolKind::kMax);
  ASSERT_NE(graph.op_of<ops::Pool>(pooled), nullptr);
  EXPECT_EQ(graph.op_of<ops::Pool>(pooled)->kind, PoolKind::kMax);
  EXPECT_EQ(graph.op_of<ops::Split>(pooled), nullptr);

  const std::string text = to_text(graph, ops::split(pooled, std::array<Index, 2>{1, 2}));
  EXPECT_THAT(text, ::testing::HasSubstr("%1 = pool(%0) {kind=max} : float32 [examples, 3]\n"));
  EXPECT_THAT(text, ::testing::HasSubstr("split(%1) {axis=columns, starts=[0, 1, 3], layouts=[]}"));
}

}  // namespace
}  // namespace troupe::test
