#include "core/nn/class_scores.h"

#include <cmath>
#include <numeric>

#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

constexpr Index kTableRows = 2500;  // With so many queries, each part has several blocks.
constexpr Index kQueries = 3000;
constexpr Index kWidth = 2;

TEST(ClassScores, MergedFromPartsAndBlocksEqualThoseOfAllClassesAtOnce) {
  const Workbench bench;
  const Numbers weights = random_numbers(kTableRows * kWidth, 1);
  nn::ClassQueries queries{random_numbers(kQueries * kWidth, 2)};
  const auto score_of = [&](Index query, Index id) {
    return 0.5 * (queries.features[query * kWidth] * weights[id * kWidth] +
                  queries.features[query * kWidth + 1] * weights[id * kWidth + 1]);
  };
  const auto ranking_of = [&](Index query) {
    std::vector<Index> ids(kTableRows);
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::stable_sort(ids, std::greater(), [&](Index id) { return score_of(query, id); });
    return ids;
  };
  for (Index query = 0; query < kQueries; ++query) {
    queries.targets.push_back(query * 7 % kTableRows);
    if (query % 500 == 0) queries.excluded.push_back(ranking_of(query)[1]);
    queries.excluded_ends.push_back(std::ssize(queries.excluded));
  }

  Tensor table(*bench.device, bench.dtype, kTableRows, kWidth);
  write_values(*bench.stream, weights, table.view());
  nn::ClassScores merged(kQueries, 3);
  for (Index part = 0; part < 3; ++part) {
    const RowRange range = RowRange::dealt(kTableRows, part, 3);
    const ConstView rows{table.view().slice_rows(part, 1).data, bench.dtype, range.count, kWidth,
                         3 * kWidth};
    merged.merge(nn::score_classes(queries, 3, {rows, {}, range, 0.5}, *bench.stream));
  }

  for (Index query = 0; query < kQueries; query += 500) {
    double total = 0;
    for (Index id = 0; id < kTableRows; ++id) total += std::exp(score_of(query, id));
    EXPECT_NEAR(merged.losses[query].log_sum_exp, std::log(total), 1e-12);
    EXPECT_NEAR(merged.losses[query].target_score, score_of(query, queries.targets[query]), 1e-12);
    const std::vector<Index> ranking = ranking_of(query);
    const auto best = merged.best_of(query);
    EXPECT_THAT((std::array{best[0].id, best[1].id, best[2].id}),
                ElementsAre(ranking[0], ranking[2], ranking[3]));
  }
}

TEST(Auc, CountsATieAsHalfAndNeedsBothClasses) {
  const auto auc = [](std::vector<nn::Tally::BinaryScore> scores) {
    nn::Tally tally;
    tally.binary_scores() = std::move(scores);
    return nn::metric_named(nn::compute_metrics(nn::Task::kBinary, tally), "auc");
  };
  EXPECT_EQ(auc({{0.8, 1}, {0.1, 0}, {0.35, 1}, {0.4, 0}}), 0.75);
  EXPECT_EQ(auc({{1, 1}, {1, 0}, {0, 0}}), 0.75);
  EXPECT_TRUE(std::isnan(auc({{1, 1}, {2, 1}})));
}

}  // namespace
}  // namespace troupe::test
