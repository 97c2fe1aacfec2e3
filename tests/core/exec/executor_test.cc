#include <array>
#include <numeric>

#include "core/graph/op_kind.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"
#include "core/passes/differentiate.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

/// Copies its input, and notes the rows of each call.
class Probe final : public Op {
 public:
  explicit Probe(std::vector<Index>* calls) : calls_(calls) {}

  [[nodiscard]] std::string_view name() const override { return "probe"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0]};
  }

  void run(const OpCall& call) const override {
    calls_->push_back(call.in[0].view.rows);
    call.stream.launch(kernels::copy(call.in[0].view, call.out[0].view));
  }

 private:
  std::vector<Index>* calls_;
};

/// Running sums, with a probe before the loop's cycle, one on it and one after it.
struct RunningSums : Workbench {
  explicit RunningSums(const std::vector<Index>& lengths, Numbers values = {}) {
    const LayoutId tokens = sequences(lengths);
    const ops::Scan scan(graph, tokens);
    const Value state = scan.state(1, dtype);
    const Value x = apply<Probe>({scan.step_input(input(tokens, 1, std::move(values)))}, &before);
    const Value next = apply<Probe>({ops::add(state, x)}, &inside);
    scan.set(state, next);
    sums = run(scan.output(apply<Probe>({next}, &after)));
  }

  std::vector<Index> before;
  std::vector<Index> inside;
  std::vector<Index> after;
  Numbers sums;
};

TEST(Scan, RunsOnlyTheCycleStepByStep) {
  const RunningSums run({2, 0, 1}, {1, 3, 5});
  EXPECT_THAT(run.sums, ElementsAre(1, 4, 5));
  EXPECT_THAT(run.before, ElementsAre(3));
  EXPECT_THAT(run.inside, ElementsAre(2, 1));
  EXPECT_THAT(run.after, ElementsAre(3));
}

TEST(Scan, WorkFollowsTheRealTokens) {
  std::vector<Index> lengths(64, 10);
  lengths[20] = 1000;
  const RunningSums run(lengths);
  EXPECT_EQ(std::accumulate(run.inside.begin(), run.inside.end(), Index{0}), 1000 + 63 * 10);
}

TEST(Hoisting, LeavesOneProductInEachLoopOfAnLstm) {
  Workbench bench;
  nn::Scope scope = bench.scope("lstm");
  const Value y =
      nn::recurrent(scope, bench.input(bench.sequences({2}), 3), {.cell = {.hidden = 2}}).sequence;
  std::vector<std::string> products;
  for (const Block& block : hoist(bench.graph, differentiate(std::array{y}, bench.leaves()))) {
    for (const NodeId node : block.nodes) {
      const std::string_view name = bench.graph.node(node).op->name();
      if (block.loop && (name == "linear" || name == "matmul" || name == "weight_gradient")) {
        products.emplace_back(name);
      }
    }
  }
  EXPECT_THAT(products, ElementsAre("linear", "matmul"));
}

/// A recurrent model over ones, whose batches can be of any shape.
struct Batches : Workbench {
  Batches() {
    nn::Scope layer = scope("lstm");
    const Value ones = ops::constant(graph, {.dtype = dtype, .layout = tokens, .width = 3}, 1);
    last = nn::recurrent(layer, ones, {.cell = {.hidden = 4}, .bidirectional = true}).last;
    std::vector<Value> outputs = differentiate(std::array{last}, leaves());
    outputs.push_back(last);
    executor = std::make_unique<Executor>(graph, outputs, *stream);
  }

  Numbers run_with(const std::vector<Index>& offsets) {
    executor->bind_layout(tokens, Layout::nested(Layout::flat(std::ssize(offsets) - 1), offsets));
    run(*executor);
    return read_values(*stream, executor->result(last));
  }

  LayoutId tokens = graph.nested_layout("tokens", graph.examples_layout());
  Value last;
  std::unique_ptr<Executor> executor;
};

TEST(Executor, ABatchAHundredTimesLongerNeedsNoSetting) {
  Batches used;
  const Numbers short_result = used.run_with({0, 5, 7});
  const Index small = used.executor->arena_bytes();
  EXPECT_EQ(used.run_with({0, 500, 700}), Batches().run_with({0, 500, 700}));
  const Index large = used.executor->arena_bytes();
  EXPECT_GT(large, 20 * small);
  EXPECT_EQ(used.run_with({0, 5, 7}), short_result);
  EXPECT_EQ(used.executor->arena_bytes(), large);
}

TEST(Executor, EmptyBatchesAndSequencesAreLegal) {
  Batches batches;
  EXPECT_TRUE(batches.run_with({0}).empty());
  EXPECT_EQ(batches.run_with({0, 0}), Numbers(8, 0));
}

TEST(Executor, MemoryIsReusedAlongAChain) {
  Workbench bench;
  Value x = bench.input(bench.examples(100), 100);
  for (int link = 0; link < 50; ++link) x = ops::activate(x, Activation::kTanh);
  Executor executor(bench.graph, {x}, *bench.stream);
  bench.run(executor);
  EXPECT_LT(executor.arena_bytes(), 3 * executor.result(x).bytes());
}

TEST(Executor, ALeafOfTheWrongShapeOrWithoutAValueIsNamed) {
  Workbench bench;
  const Value leaf = bench.graph.leaf(
      "w", {.dtype = bench.dtype, .layout = bench.graph.fixed_layout(2), .width = 3});
  Executor executor(bench.graph, {ops::scale(leaf, 2)}, *bench.stream);
  EXPECT_EQ(error_of([&] { executor.run(); }), "'w' was given no value");
  const Tensor wrong(*bench.device, bench.dtype, 3, 2);
  executor.bind(leaf, wrong.view());
  EXPECT_EQ(error_of([&] { executor.run(); }),
            "'w' should be float64 [2, 3], but was given float64 [3, 2]");
}

TEST(Executor, HandsOverAnOutputBeforeItComputesTheNext) {
  Workbench bench;
  std::vector<Index> calls;
  const Value first = apply<Probe>({bench.input(bench.examples(2), 1)}, &calls);
  const Value second = apply<Probe>({first}, &calls);
  Executor executor(bench.graph, {second, first}, *bench.stream);
  bench.run(executor);
  calls.clear();
  executor.run({}, [&](int output) { calls.push_back(100 + output); });
  EXPECT_THAT(calls, ElementsAre(2, 101, 2, 100));
}

TEST(Executor, AnOpOverwritesOnlyAnInputThatNothingReadsAfterIt) {
  Workbench bench;
  const Value doubled = ops::scale(bench.input(bench.examples(8), 1, Numbers(8, 1)), 2);
  const Value last = ops::scale(ops::scale(doubled, 3), 5);
  Executor chain(bench.graph, {last}, *bench.stream);
  bench.run(chain);
  EXPECT_EQ(chain.measure(), 8 * sizeof(double));
  EXPECT_THAT(bench.run({last, doubled}), ElementsAre(Numbers(8, 30), Numbers(8, 2)));
  EXPECT_EQ(bench.run(ops::add(last, doubled)), Numbers(8, 32));
}

TEST(Executor, AnOutputTakesASuggestedPlaceOnlyIfNothingElseReadsIt) {
  Workbench bench;
  const Value x = bench.input(bench.examples(1), 2, {1, 2});
  const Value read = ops::scale(x, 2);
  const Value twice = ops::scale(x, 5);
  std::vector<Index> calls;
  const Value alone = ops::scale(apply<Probe>({read}, &calls), 3);
  Executor executor(bench.graph, {read, twice, twice, alone}, *bench.stream);
  Tensor places = Tensor::zeros(*bench.stream, bench.dtype, 3, 2);
  for (Index row = 0; const Value output : {read, twice, alone}) {
    executor.suggest_place(output, places.view().slice_rows(row++, 1));
  }
  bench.run(executor);
  EXPECT_THAT(read_values(*bench.stream, places.view()), ElementsAre(0, 0, 0, 0, 6, 12));
  EXPECT_THAT(read_values(*bench.stream, executor.result(twice)), ElementsAre(5, 10));

  bench.values_of(x) = {0, 0};
  bench.run(executor);
  EXPECT_THAT(read_values(*bench.stream, places.view()), ElementsAre(0, 0, 0, 0, 6, 12));
}

}  // namespace
}  // namespace troupe::test
