#include "core/nn/state_cell.h"

#include <array>

#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/passes/differentiate.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using nn::Step;
using enum Activation;

/// The LSTM whose parameters are named "lstm.*", again from basic ops.
nn::StateCell composed_lstm(Workbench& bench, Value h, Value c) {
  const auto step = [&bench](Step& cell) {
    const auto product = [&](Value x, const std::string& side) {
      return ops::linear(x, bench.parameter("lstm.weight_" + side + "_l0"),
                         bench.parameter("lstm.bias_" + side + "_l0"));
    };
    const Value sum = ops::add(product(cell.input("x"), "ih"), product(cell.state("h"), "hh"));
    const std::vector<Value> gates = ops::split(sum, std::vector<Index>(4, 2));
    const auto gated = [&](int gate, Value x) {
      return ops::multiply(ops::activate(gates[gate], kSigmoid), x);
    };
    cell.set("c", ops::add(gated(1, cell.state("c")), gated(0, ops::activate(gates[2], kTanh))));
    cell.set("h", gated(3, ops::activate(cell.state("c"), kTanh)));
    cell.output("y", cell.state("h"));
  };
  return {.states = {{"h", h}, {"c", c}}, .step = step};
}

struct Composed : ::testing::Test, Workbench {
  LayoutId tokens = sequences({3, 0, 1, 4});
  Value x = input(tokens, 3);
  Value h = input(examples(4), 2);
  Value c = input(examples(4), 2);
  nn::Scope layer = scope("lstm");
  nn::RecurrentOutputs fused = nn::recurrent(layer, x, {.cell = {.hidden = 2}, .initial = {h, c}});
  nn::Unrolled composed = nn::unroll(composed_lstm(*this, h, c), {{"x", x}});
};

TEST_F(Composed, AnLstmEqualsTheFusedOneInValuesAndGradients) {
  const std::vector<Value> wanted = leaves();
  const Value weights = input(tokens, 2);
  const auto results = [&](Value y, Value last_c) {
    std::vector<Value> values =
        differentiate(std::array{ops::multiply(y, weights), last_c}, wanted);
    values.insert(values.end(), {y, last_c});
    return run(values);
  };
  const std::vector<Numbers> expected = results(fused.sequence, fused.states[1]);
  const std::vector<Numbers> got = results(composed.outputs.at("y"), composed.last.at("c"));
  for (std::size_t index = 0; index < expected.size(); ++index) {
    EXPECT_LT(distance(got[index], expected[index]), 1e-14) << index;
  }
}

TEST_F(Composed, ItsInputProductAndWeightGradientsLeaveTheLoops) {
  int products_in_loops = 0;
  for (const Block& block :
       hoist(graph, differentiate(std::array{composed.outputs.at("y")}, leaves()))) {
    for (const NodeId node : block.nodes) {
      const std::string_view name = graph.node(node).op->name();
      if (block.loop && (name == "linear" || name == "matmul" || name == "weight_gradient")) {
        ++products_in_loops;
      }
    }
  }
  EXPECT_EQ(products_in_loops, 2);
}

struct Steps : ::testing::Test, Workbench {
  nn::Unrolled unroll(std::function<void(Step&)> step) {
    const nn::StateCell cell{
        .states = {{.name = "a", .width = 1, .fill = 1, .dtype = dtype}, {"b", start}},
        .step = std::move(step)};
    return nn::unroll(cell, {{"x", x}});
  }

  Value x = input(sequences({1, 3}), 1, {1, 2, 3, 4});
  Value start = input(examples(2), 1, {10, 20});
};

TEST_F(Steps, StatesAreCommittedTogetherAndFollowTheirSequences) {
  const nn::Unrolled swaps = unroll([](Step& step) {
    const Value a = step.state("a");
    step.set("a", step.state("b"));
    step.set("b", a);
    step.output("before", a);
    step.output("after", step.state("a"));
  });
  EXPECT_THAT(run(swaps.outputs.at("before")), ElementsAre(1, 1, 20, 1));
  EXPECT_THAT(run(swaps.outputs.at("after")), ElementsAre(10, 20, 1, 20));
  EXPECT_THAT(run(swaps.last.at("a")), ElementsAre(10, 20));
}

TEST_F(Steps, StaticInputsAndStatesThatAreNotSetStayTheSame) {
  const nn::Unrolled sums = unroll([&](Step& step) {
    step.output("y", ops::add(ops::add(step.input("x"), step.outer(start)), step.state("b")));
  });
  EXPECT_THAT(run(sums.outputs.at("y")), ElementsAre(21, 42, 43, 44));
}

TEST_F(Steps, UnknownNamesAndChangedShapesAreErrors) {
  EXPECT_THAT(error_of([&] { unroll([](Step& step) { step.set("aa", step.input("x")); }); }),
              HasSubstr("no state 'aa'; did you mean 'a'?"));
  EXPECT_THAT(error_of([&] { unroll([](Step& step) { step.set("a", step.input("y")); }); }),
              HasSubstr("no input 'y'"));
  const auto widen = [](Step& step) {
    step.set("a", ops::concat(std::array{step.state("a"), step.input("x")}));
  };
  EXPECT_THAT(error_of([&] { unroll(widen); }),
              HasSubstr("the state 'a' changes its shape over a step"));
}

}  // namespace
}  // namespace troupe::test
