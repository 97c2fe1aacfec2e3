#include "core/ops/ops.h"

#include <array>
#include <cmath>

#include "core/heads/negatives.h"
#include "core/nn/layers.h"
#include "core/ops/scan.h"
#include "core/passes/differentiate.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using enum PoolKind;

Value gradient(Value loss, Value leaf) {
  return differentiate(std::array{loss}, std::array{leaf})[0];
}

TEST(Pool, AnEmptySequenceGivesZeros) {
  Workbench bench;
  const Value x = bench.input(bench.sequences({2, 0, 1}), 1, {1, 3, 5});
  EXPECT_THAT(bench.run(ops::pool(x, kSum)), ElementsAre(4, 0, 5));
  EXPECT_THAT(bench.run(ops::pool(x, kMean)), ElementsAre(2, 0, 5));
  EXPECT_THAT(bench.run(ops::pool(x, kMax)), ElementsAre(3, 0, 5));
  EXPECT_THAT(bench.run(ops::pool(x, kFirst)), ElementsAre(1, 0, 5));
  EXPECT_THAT(bench.run(ops::pool(x, kLast)), ElementsAre(3, 0, 5));
}

TEST(Pool, TheMaxOfNegativesIsNegative) {
  Workbench bench;
  EXPECT_THAT(bench.run(ops::pool(bench.input(bench.sequences({2}), 1, {-3, -1}), kMax)),
              ElementsAre(-1));
}

TEST(Pool, MaxSendsItsGradientToTheFirstOfEqualValues) {
  Workbench bench;
  const Value x = bench.input(bench.sequences({3}), 1, {1, 7, 7});
  EXPECT_THAT(bench.run(gradient(ops::pool(x, kMax), x)), ElementsAre(0, 1, 0));
}

TEST(Pool, ReducesOnlyTheInnermostLevel) {
  Workbench bench;
  const LayoutId words = bench.sequences({2, 1});
  const Value sums =
      ops::pool(bench.input(bench.sequences({1, 2, 1}, words), 1, {1, 2, 3, 4}), kSum);
  EXPECT_EQ(sums.type().layout, words);
  EXPECT_THAT(bench.run(sums), ElementsAre(1, 5, 4));
  EXPECT_THAT(bench.run(ops::pool(sums, kSum)), ElementsAre(6, 4));
}

TEST(Pool, KindsAreJoinedInOrderAndDroppedAtTheRateTimesTheFactor) {
  Workbench bench;
  const nn::Scope scope = bench.scope("pooled");
  const LayoutId tokens = bench.sequences({2});
  const Value pooled =
      nn::pool(scope, bench.input(tokens, 1, {1, 3}), std::array{kMax, kSum, kFirst}, 0.5);
  EXPECT_THAT(bench.run(pooled), ElementsAre(3, 4, 1));

  const Value ones = bench.input(tokens, 4000, Numbers(8000, 1));
  const Numbers dropped =
      bench.run(nn::pool(scope, ones, std::array{kMean}, 0.5, 0.4), {.training = true});
  EXPECT_NEAR(std::ranges::count(dropped, 0.0), 800, 80);
  EXPECT_EQ(std::ranges::max(dropped), 1.25);
}

TEST(Dropout, AnExampleHasOneMaskInAnyBatchAndANewOneEachStep) {
  Workbench bench;
  const LayoutId tokens = bench.graph.nested_layout("tokens", bench.graph.examples_layout());
  const Value ones =
      ops::constant(bench.graph, {.dtype = bench.dtype, .layout = tokens, .width = 32}, 1);
  const Value dropped = ops::dropout(ones, 0.5, "site");
  const auto last_rows = [&](std::vector<Index> examples, std::vector<Index> offsets, int step) {
    Executor executor(bench.graph, {dropped}, *bench.stream);
    executor.bind_layout(tokens,
                         Layout::nested(Layout::examples(std::move(examples)), std::move(offsets)));
    executor.run({.training = true, .random = RandomKey(step)});
    const ConstView all = executor.result(dropped);
    return read_values(*bench.stream, all.slice_rows(all.rows - 2, 2));
  };
  EXPECT_EQ(last_rows({7}, {0, 2}, 1), last_rows({3, 7}, {0, 5, 7}, 1));
  EXPECT_NE(last_rows({7}, {0, 2}, 1), last_rows({8}, {0, 2}, 1));
  EXPECT_NE(last_rows({7}, {0, 2}, 1), last_rows({7}, {0, 2}, 2));
}

TEST(Lookup, RepeatedIdsAddTheirGradients) {
  Workbench bench;
  const Value table = bench.table(3, 1, {10, 20, 30});
  const Value rows = ops::lookup(table, bench.ids(bench.examples(3), {1, 0, 1}));
  EXPECT_THAT(bench.run(rows), ElementsAre(20, 10, 20));
  EXPECT_THAT(bench.run(gradient(rows, table)), ElementsAre(1, 2, 0));
}

TEST(Lookup, AnIdOutOfRangeIsAnError) {
  Workbench bench;
  const Value rows = ops::lookup(bench.table(10, 2), bench.ids(bench.examples(1), {10}));
  EXPECT_EQ(error_of([&] { bench.run(rows); }), "id 10 is out of range for a table of 10 rows");
}

TEST(Lookup, ItsSumOrMeanIsTakenWithoutTheRowsInBetween) {
  for (const PoolKind kind : {PoolKind::kSum, PoolKind::kMean}) {
    Workbench bench;
    const Value table = bench.table(4, 19);
    const Value rows = ops::lookup(table, bench.ids(bench.sequences({3, 0, 2}), {1, 3, 1, 0, 1}));
    const Value fused = ops::pool(rows, kind);
    const Value composed = ops::pool(ops::scale(rows, 1), kind);
    const std::vector<Value> outputs{fused, gradient(fused, table)};
    EXPECT_FALSE(bench.graph.ancestors(outputs)[bench.graph.producer(rows.id())]);
    EXPECT_EQ(outputs[1].type().kind, Kind::kSparseRows);
    EXPECT_EQ(bench.run(outputs), bench.run({composed, gradient(composed, table)}));
  }
}

TEST(Inference, ATablesGradientIsSparseUntilItIsUsedWhole) {
  Workbench bench;
  const Value table = bench.table(4, 2);
  const Value ids = bench.ids(bench.examples(1), {0});
  const Value twice = ops::add(ops::lookup(table, ids), ops::lookup(table, ids));
  EXPECT_EQ(gradient(twice, table).type().kind, Kind::kSparseRows);
  EXPECT_EQ(gradient(ops::linear(twice, table), table).type().kind, Kind::kDense);
}

TEST(Inference, ErrorsNameTheOpAndTheTypes) {
  Workbench bench;
  const Value words = bench.input(bench.sequences({2}), 3);
  const Value sentence = bench.input(bench.examples(1), 3);
  EXPECT_THAT(error_of([&] { ops::add(words, sentence); }),
              AllOf(HasSubstr("add: "), HasSubstr("float64 [examples, level 1, 3]"),
                    HasSubstr("float64 [examples, 3]")));
  EXPECT_THAT(error_of([&] { ops::linear(words, bench.matrix(2, 4)); }),
              HasSubstr("take inputs 4 wide"));
  EXPECT_THAT(error_of([&] { ops::pool(sentence, kSum); }), HasSubstr("pool: "));
  EXPECT_THAT(error_of([&] { ops::split(words, std::array<Index, 2>{1, 1}); }),
              HasSubstr("add up to 2"));
  EXPECT_THAT(error_of([&] { ops::lookup(bench.table(2, 2), words); }), HasSubstr("lookup: "));

  const ops::Scan scan(bench.graph, words.type().layout);
  EXPECT_THAT(error_of([&] { scan.set(scan.state(2, bench.dtype), scan.step_input(words)); }),
              AllOf(HasSubstr("2] before a step"), HasSubstr("3] after it")));
}

TEST(Softmax, LargeScoresDoNotOverflow) {
  Workbench bench(DType::kFloat32);
  const Value logits = bench.input(bench.examples(2), 2, {1000, 0, 500, 500});
  const Numbers losses =
      bench.run(ops::softmax_cross_entropy(logits, bench.ids(bench.examples(2), {1, 0})));
  EXPECT_LT(distance(losses, {1000, std::log(2)}), 1e-4);
}

TEST(Softmax, SmoothingActsOnlyInTraining) {
  Workbench bench;
  const Value logits = bench.input(bench.examples(1), 2, {std::log(3), 0});
  const Value loss = ops::softmax_cross_entropy(logits, bench.ids(bench.examples(1), {0}), 0.2);
  EXPECT_NEAR(bench.run(loss)[0], -std::log(0.75), 1e-15);
  EXPECT_NEAR(bench.run(loss, {.training = true})[0], -0.9 * std::log(0.75) - 0.1 * std::log(0.25),
              1e-15);
}

TEST(Softmax, InBlocksItGivesTheSameLossInMemoryThatDoesNotGrowWithTheClasses) {
  constexpr Index kClasses = 500'000;
  constexpr Index kRows = 24;
  Workbench bench(DType::kFloat32);
  const Value x = bench.input(bench.examples(kRows), 1);
  const Value weights = bench.matrix(kClasses, 1);
  std::vector<Index> targets(kRows, kClasses - 1);
  targets[0] = 0;
  const Value ids = bench.ids(bench.examples(kRows), targets);
  const auto [logits, loss] = ops::linear_cross_entropy(x, weights, {}, ids, 0, 16384);
  EXPECT_LT(distance(bench.run(loss), bench.run(ops::softmax_cross_entropy(logits, ids))), 1e-3);

  Executor executor(bench.graph, differentiate(std::array{loss}, std::array{x, weights}),
                    *bench.stream);
  bench.run(executor);
  // Blocks, and three rows as long as the classes: a bias and the two gradients.
  EXPECT_LT(executor.arena_bytes(), (kRows * 16384 + 3 * kClasses) * 2 * size_of(bench.dtype));
}

TEST(Softmax, SampledItEstimatesTheExactLoss) {
  constexpr Index kSamples = 20000;
  Workbench bench;
  const Value x = bench.input(bench.examples(3), 4);
  const Value table = bench.table(50, 4);
  const Value targets = bench.ids(bench.examples(3), {0, 7, 49});
  const Negatives drawn = draw_classes(kSamples, 50, RandomKey(1), SamplingLaw::kZipf);
  const Value samples = bench.ids(bench.graph.fixed_layout(kSamples), drawn.ids);
  const Value loss = nn::sampled_cross_entropy(
      x, {targets, ops::lookup(table, targets), bench.ids(bench.examples(3), {0, 0, 0})},
      {samples, ops::lookup(table, samples),
       bench.input(bench.graph.fixed_layout(1), kSamples, drawn.corrections)});
  EXPECT_LT(distance(bench.run(loss),
                     bench.run(ops::softmax_cross_entropy(ops::linear(x, table), targets))),
            0.03);
  EXPECT_EQ(gradient(loss, table).type().kind, Kind::kSparseRows);
}

TEST(Attention, WeighsItsOwnSequenceByTheSoftmaxOfTheScores) {
  Workbench bench;
  const LayoutId memory = bench.sequences({2, 0, 1});
  const Value queries = bench.input(bench.examples(3), 1, {2, 1, 1000});
  const Value keys = bench.input(memory, 1, {0, std::log(3) / 2, 1000});
  const Value values = bench.input(memory, 1, {4, 8, 5});
  EXPECT_LT(distance(bench.run(ops::attend(queries, keys, values)), {7, 0, 5}), 1e-14);

  const Value scorer = bench.input(bench.graph.fixed_layout(1), 1, {10});
  const double odds = std::exp(10 * (std::tanh(2 + std::log(3) / 2) - std::tanh(2)));
  EXPECT_LT(distance(bench.run(ops::attend(queries, keys, values, scorer)),
                     {(4 + 8 * odds) / (1 + odds), 0, 5}),
            1e-13);
}

TEST(Dropout, CanKeepOneMaskThroughEachSequenceInsideAStepToo) {
  Workbench bench;
  const LayoutId tokens = bench.sequences({1, 2});
  const Value ones = bench.input(tokens, 32, Numbers(96, 1));
  const Numbers outside =
      bench.run(ops::dropout(ones, 0.5, "site", ops::Mask::kPerSequence), {.training = true});
  EXPECT_TRUE(std::equal(outside.begin() + 32, outside.begin() + 64, outside.begin() + 64));
  EXPECT_FALSE(std::equal(outside.begin(), outside.begin() + 32, outside.begin() + 32));

  const ops::Scan scan(bench.graph, tokens);
  const Value state = scan.state(32, bench.dtype);
  const Value next = ops::dropout(ops::add(ops::scale(state, 0), scan.step_input(ones)), 0.5,
                                  "site", ops::Mask::kPerSequence);
  scan.set(state, next);
  EXPECT_EQ(bench.run(scan.output(next), {.training = true}), outside);
}

TEST(Normalize, GivesMeanZeroAndVarianceOne) {
  Workbench bench;
  const Numbers out =
      bench.run(ops::normalize(bench.input(bench.examples(1), 2, {1e6 + 1, 1e6 + 5}), 0));
  EXPECT_LT(distance(out, {-1, 1}), 1e-9);
}

}  // namespace
}  // namespace troupe::test
