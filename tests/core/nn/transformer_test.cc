// The values and gradients are compared with PyTorch's in tests/launcher/test_pytorch_layers.py.

#include "core/nn/transformer.h"

#include <array>
#include <numeric>

#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/fence.h"
#include "core/passes/differentiate.h"
#include "core/passes/recompute.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

/// The gradients of a model, and the memory that they take.
struct Backward {
  template <class Build>
  Backward(const std::vector<Index>& lengths, const Build& build) {
    Workbench bench(DType::kFloat32, device_under_test());
    nn::Scope scope = bench.scope("stack");
    const Value y = build(scope, bench.input(bench.sequences(lengths), 8));
    const std::array loss{ops::multiply(y, bench.matrix(1, y.type().width))};
    // The bench would seed them by their ids, which the fences shift.
    for (int seed = 0; const Value leaf : bench.leaves()) {
      bench.values_of(leaf) = random_numbers(std::ssize(bench.values_of(leaf)), seed++);
    }
    const NodeId first_backward = bench.graph.node_count();
    std::vector<Value> wanted = differentiate(loss, bench.leaves());
    recompute(wanted, first_backward);
    Executor executor(bench.graph, wanted, *bench.stream);
    bench.run(executor, {.training = true, .random = RandomKey(3)});
    bytes = executor.measure();
    for (const Value one : wanted) {
      gradients.push_back(read_values(*bench.stream, executor.result(one)));
    }
  }

  std::vector<Numbers> gradients;
  Index bytes = 0;
};

TEST(Transformer, RecomputingKeepsEveryBitInAThirdOfTheMemory) {
  const auto run = [](bool recomputes) {
    return Backward({70, 0, 90}, [&](nn::Scope& scope, Value x) {
      return nn::transformer(scope, x,
                             {.layers = 8,
                              .pattern = {2, 1},
                              .dropout = 0.2,
                              .attention_dropout = 0.2,
                              .recompute = recomputes});
    });
  };
  const Backward kept = run(false);
  const Backward recomputed = run(true);
  EXPECT_EQ(recomputed.gradients, kept.gradients);
  EXPECT_LT(3 * recomputed.bytes, kept.bytes);
}

TEST(Transformer, ARecurrentLayerBetweenFencesKeepsItsGradient) {
  const auto run = [](bool recomputes) {
    return Backward({3, 0, 5}, [&](nn::Scope& scope, Value x) {
      return ops::recomputed_if(recomputes, x, [&](Value in) {
        const Value fed = nn::feed_forward(scope, in, {});
        const Value states = nn::recurrent(scope, fed, {.cell = {.hidden = 8}}).sequence;
        return nn::rms_norm(scope, ops::multiply(fed, states));
      });
    });
  };
  EXPECT_EQ(run(true).gradients, run(false).gradients);
}

TEST(Transformer, MemoryIsLinearInTheLength) {
  const auto bytes_for = [](Index length) {
    const auto build = [](nn::Scope& scope, Value x) { return nn::transformer(scope, x, {}); };
    return Backward({length}, build).bytes;
  };
  EXPECT_LT(bytes_for(400), 4 * bytes_for(100));
}

TEST(Transformer, DropoutOfWeightsKeepsTheirMeanAndDiffersByHead) {
  constexpr Index kLength = 200;
  Workbench bench(DType::kFloat64, device_under_test());
  const Value ones = bench.input(bench.sequences({kLength}), 2, Numbers(2 * kLength, 1));
  const Value y = ops::multi_head_attend(ones, ones, ones, {2, 2}, {0.5, "site"});
  EXPECT_LT(distance(bench.run(y), Numbers(2 * kLength, 1)), 1e-12);

  // Each is the share of a query's weights that are kept, over a half.
  const Numbers kept = bench.run(y, {.training = true});
  EXPECT_NEAR(std::accumulate(kept.begin(), kept.end(), 0.0) / (2 * kLength), 1, 0.015);
  double squares = 0;
  for (Index row = 0; row < kLength; ++row) {
    squares += std::pow(kept[2 * row] - kept[2 * row + 1], 2);
  }
  EXPECT_NEAR(squares, 2, 0.6);
}

TEST(Transformer, RefusesShapesThatDoNotFit) {
  Workbench bench;
  const Value x = bench.input(bench.sequences({2, 5}), 6);
  auto message = [&, number = 0](const nn::TransformerOptions& options) mutable {
    nn::Scope scope = bench.scope(fmt::format("stack{}", number++));
    return error_of([&] { bench.run(nn::transformer(scope, x, options)); });
  };
  EXPECT_THAT(message({.pattern = {4, 4}}), HasSubstr("6 cannot be cut into 4 equal heads"));
  EXPECT_THAT(message({.pattern = {3, 2}}), HasSubstr("shared evenly among 2 key heads"));
  EXPECT_THAT(message({.pattern = {2, 2}}), HasSubstr("heads of an even width"));
  EXPECT_THAT(message({.positions = nn::PositionKind::kLearned, .max_length = 4}),
              HasSubstr("a sequence has 5 tokens, but the model learns only 4 positions"));
}

}  // namespace
}  // namespace troupe::test
