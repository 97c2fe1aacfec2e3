#include "core/ops/ops.h"

#include <array>
#include <cmath>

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

TEST(Normalize, GivesMeanZeroAndVarianceOne) {
  Workbench bench;
  const Numbers out =
      bench.run(ops::normalize(bench.input(bench.examples(1), 2, {1e6 + 1, 1e6 + 5}), 0));
  EXPECT_LT(distance(out, {-1, 1}), 1e-9);
}

}  // namespace
}  // namespace troupe::test
