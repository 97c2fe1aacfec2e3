#include <algorithm>
#include <numeric>

#include "tests/api/programs.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using api::Expr;

Index count_of(std::string_view part, std::string_view text) {
  Index count = 0;
  for (std::size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

struct Outcome {
  Numbers values;
  Numbers gradients;
  api::GraphStatistics statistics;
};

Outcome run_program(const RandomProgram& program, const api::Trainer& trainer, std::uint64_t seed,
                    bool autobatch, bool peeks) {
  api::Graph graph(trainer, {autobatch});
  const std::vector<Expr> all = program.build(graph, seed, peeks);
  Outcome outcome;
  for (const Expr& value : all) {
    std::ranges::copy(value.values(), std::back_inserter(outcome.values));
  }
  for (const auto& [name, gradient] : graph.gradients(all.back())) {
    std::ranges::copy(gradient, std::back_inserter(outcome.gradients));
  }
  outcome.statistics = graph.statistics();
  return outcome;
}

TEST(Autobatch, OnAndOffAgreeOnRandomGraphs) {
  api::Model model({.precision = kDouble});
  const RandomProgram program(model);
  const api::Trainer trainer(model, api::Optimizer::sgd(1));
  Index batches_off = 0;
  Index batches_on = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Outcome off = run_program(program, trainer, seed, false, false);
    batches_off += off.statistics.batches;
    for (const bool peeks : {false, true}) {
      const Outcome on = run_program(program, trainer, seed, true, peeks);
      EXPECT_LT(distance(on.values, off.values), 1e-10);
      EXPECT_LT(distance(on.gradients, off.gradients), 1e-9);
      batches_on += peeks ? 0 : on.statistics.batches;
    }
  }
  EXPECT_LT(batches_on, batches_off * 2 / 3);
}

TEST(Autobatch, GradientsMatchFiniteDifferences) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    api::Model model({.seed = seed, .precision = kDouble});
    const RandomProgram program(model);
    api::Graph graph(model);
    const Expr loss = program.build(graph, seed).back();
    const auto gradients = graph.gradients(loss);
    for (const api::Parameter& parameter : model.parameters()) {
      const Numbers start = parameter.values();
      const Numbers direction = random_numbers(std::ssize(start), seed);
      const auto loss_at = [&](double step) {
        Numbers moved = start;
        for (std::size_t at = 0; at < moved.size(); ++at) moved[at] += step * direction[at];
        parameter.set(moved);
        return loss.scalar();
      };
      const double slope = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6;
      parameter.set(start);
      const Numbers& gradient = gradients.at(parameter.name());
      EXPECT_NEAR(std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0),
                  slope, 1e-5)
          << parameter.name() << " with seed " << seed;
    }
  }
}

TEST(Autobatch, ASharedOperandMayBeABatchedResult) {
  api::Model model;
  api::Graph graph(model);
  std::vector<Expr> products;
  for (const double factor : {1.0, 10.0}) {
    const Expr weights = graph.input({factor, 0, 0, factor}, 2) * 2;
    for (const double x : {1.0, 2.0, 3.0}) {
      products.push_back(linear(graph.input({x, -x}), weights));
    }
  }
  EXPECT_THAT(stack(products).values(),
              ElementsAre(2, -2, 4, -4, 6, -6, 20, -20, 40, -40, 60, -60));
  EXPECT_EQ(count_of("scale(", graph.print()), 1);
  EXPECT_EQ(count_of("linear(", graph.print()), 2);
}

TEST(Autobatch, OnlyEqualSignaturesMerge) {
  api::Model model;
  api::Graph graph(model);
  const Expr one = graph.scalar_input(1);
  std::vector<Expr> scaled;
  Numbers expected;
  for (int at = 0; at < 6000; ++at) {  // So many that their hashes share slots.
    expected.push_back(at % 3000);
    scaled.push_back(one * expected.back());
  }
  EXPECT_EQ(stack(scaled).values(), expected);
  EXPECT_EQ(graph.statistics().batches, 3000 + 2);
}

TEST(Autobatch, LeavesMerge) {
  api::Model model;
  const api::Parameter first = model.table("first", 5, 2);
  const api::Parameter second = model.table("second", 5, 2);
  api::Graph graph(model);
  for (Index at = 0; at < 3; ++at) {
    graph.input({1, 2});
    graph.scalar_input(3);
    graph.lookup(first, at);
    graph.lookup(second, {at, 4});
  }
  EXPECT_THAT(graph.print(),
              AllOf(HasSubstr(R"("input" : float32 [3, 2])"),
                    HasSubstr(R"("input" : float32 [3, 1])"), HasSubstr(") : float32 [6, 2]")));
  EXPECT_EQ(count_of("lookup(", graph.print()), 2);
  EXPECT_EQ(count_of("lookup(", graph.print({.batched = false})), 6);
}

TEST(Autobatch, WhatIsNotOnALoopRunsOnceAndStepsCopyNothing) {
  api::Model model;
  const api::Parameter table = model.table("table", 9, 3);
  const api::Cell cell(model, "cell", 3, 5);
  const api::Parameter output = model.matrix("output", 7, 5);
  api::Graph graph(model);
  std::vector<Expr> losses;
  for (const Index length : {2, 6, 1, 4, 6, 3}) {
    api::Cell::State state = cell.start(graph);
    for (Index word = 0; word < length; ++word) {
      state = cell.step(state, graph.lookup(table, word));
      losses.push_back(softmax_cross_entropy(linear(state.h, output), word));
    }
  }
  const std::string text = graph.print();
  EXPECT_EQ(count_of("lstm_gates(", text), 6);
  EXPECT_EQ(count_of("linear(", text), 6 + 2);
  EXPECT_EQ(count_of("softmax_cross_entropy(", text), 1);
  EXPECT_EQ(count_of("merge(", text), 1) << text;  // Of all steps, for the output.
}

TEST(Autobatch, TheTreeLstmTrainsAlikeOnAndOff) {
  EXPECT_LT(distance(train_tree_lstm(api::Worker()),
                     train_tree_lstm(api::Worker(), {.autobatch = false})),
            1e-5);
}

TEST(Autobatch, AGraphMayBe100000Deep) {
  api::Model model({.precision = kDouble});
  const api::Parameter step = model.vector("step", 1, {.init = api::Initializer::constant(0.5)});
  api::Graph graph(model);
  Expr total = graph.scalar_input(0);
  for (int depth = 0; depth < 100'000; ++depth) total = total + step;
  EXPECT_EQ(total.scalar(), 50'000);
  EXPECT_THAT(graph.gradients(total).at("step"), ElementsAre(100'000));
}

TEST(Autobatch, AGraphMayHaveAMillionNodes) {
  api::Model model({.precision = kDouble});
  const api::Parameter step = model.vector("step", 1, {.init = api::Initializer::constant(0.5)});
  api::Graph graph(model);
  std::vector<Expr> totals(10'000);
  for (Expr& total : totals) {
    total = graph.scalar_input(0);
    for (int depth = 0; depth < 100; ++depth) total = total + step;
  }
  EXPECT_THAT(graph.gradients(sum(totals)).at("step"), ElementsAre(1'000'000));
  EXPECT_GT(graph.statistics().nodes, 1'000'000);
  EXPECT_EQ(graph.statistics().batches, 1 + 100 + 2);
  EXPECT_EQ(graph.statistics().copied_merges, 0);
}

}  // namespace
}  // namespace troupe::test
