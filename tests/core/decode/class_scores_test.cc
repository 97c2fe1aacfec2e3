#include "core/decode/class_scores.h"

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
  Numbers weights = random_numbers(kTableRows * kWidth, 1);
  // Each class of the second half ties with one of the first.
  std::copy_n(weights.begin(), kTableRows / 2 * kWidth, weights.end() - kTableRows / 2 * kWidth);
  decode::ClassQueries queries{random_numbers(kQueries * kWidth, 2)};
  const auto score_of = [&](Index query, Index id) {
    return queries.features[query * kWidth] * weights[id * kWidth] +
           queries.features[query * kWidth + 1] * weights[id * kWidth + 1];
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
  const decode::Classes all{table.view(), {}, RowRange::all(kTableRows)};
  const decode::ClassScores whole = decode::score_classes(queries, 3, all, *bench.stream);
  for (Index query = 0; query < kQueries; ++query) {
    queries.target_scores.push_back(score_of(query, queries.targets[query]));
  }
  const Numbers target_scores = decode::score_targets(queries, all, *bench.stream);
  EXPECT_LT(distance(target_scores, std::exchange(queries.target_scores, target_scores)), 1e-12);
  decode::ClassScores merged(kQueries, 0, /*is_exact=*/true);
  queries.target_scores = decode::score_targets(queries, all, *bench.stream, &*bench.stream);
  for (Index part = 0; part < 3; ++part) {
    const RowRange range = RowRange::dealt(kTableRows, part, 3);
    const ConstView rows{table.view().slice_rows(part, 1).data, bench.dtype, range.count, kWidth,
                         3 * kWidth};
    merged.merge(
        decode::score_classes_exactly(queries, {rows, {}, range}, *bench.stream, *bench.stream));
  }

  for (Index query = 0; query < kQueries; query += 500) {
    double total = 0;
    for (Index id = 0; id < kTableRows; ++id) total += std::exp(score_of(query, id));
    EXPECT_NEAR(merged.losses[query].log_sum_exp, std::log(total), 1e-12);
    EXPECT_NEAR(merged.losses[query].target_score, score_of(query, queries.targets[query]), 1e-12);
    EXPECT_NEAR(whole.losses[query].log_sum_exp, std::log(total), 1e-12);
    std::vector<Index> ranking = ranking_of(query);
    ranking.erase(ranking.begin() + 1);
    const auto best = whole.best_of(query);
    EXPECT_THAT((std::array{best[0].id, best[1].id, best[2].id}),
                ElementsAre(ranking[0], ranking[1], ranking[2]));
    EXPECT_EQ(merged.losses[query].ahead,
              std::ranges::find(ranking, queries.targets[query]) - ranking.begin());
  }
}

TEST(ClassScores, ExactOnesHaveTheSameBitsFromAnyParts) {
  constexpr Index kCols = 37;
  const Workbench bench;
  const decode::ClassQueries queries{random_numbers(3 * kCols, 2), {5, 77, 300}, {}, {0, 0, 0}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Tensor table(*bench.device, dtype, 301, kCols);
    write_values(*bench.stream, random_numbers(301 * kCols, 1), table.view());
    const auto losses_from = [&](Index parts) {
      decode::ClassScores merged(3, 0, /*is_exact=*/true);
      for (Index part = parts; part-- > 0;) {
        const RowRange range = RowRange::dealt(301, part, parts);
        const ConstView rows{table.view().slice_rows(part, 1).data, dtype, range.count, kCols,
                             parts * kCols};
        merged.merge(decode::score_classes_exactly(queries, {rows, {}, range}, *bench.stream,
                                                   *bench.stream));
      }
      return merged.cross_entropies();
    };
    for (const Index parts : {2, 7, 301}) EXPECT_EQ(losses_from(parts), losses_from(1)) << parts;
    const auto [normalizer, target, ahead] =
        decode::score_classes(queries, 1, {table.view(), {}, RowRange::all(301)}, *bench.stream)
            .losses[1];
    EXPECT_NEAR(losses_from(1)[1], normalizer - target, dtype == DType::kFloat32 ? 1e-4 : 1e-11);
  }
}

}  // namespace
}  // namespace troupe::test
