#include "core/nn/class_scores.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/nn/choices.h"
#include "core/ops/ops.h"
#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe::nn {
namespace {

using Class = ClassScores::Class;

constexpr double kLowest = -std::numeric_limits<double>::infinity();
constexpr Index kScoresInBlock = 1 << 20;
constexpr Index kSmallestBlock = 256;

/// Keeps the best of both in `best`. Both are in order.
void merge_best(std::span<Class> best, std::span<const Class> more) {
  std::vector<Class> all(best.size() + more.size());
  std::ranges::merge(best, more, all.begin(), [](const Class& a, const Class& b) {
    return a.score > b.score || (a.score == b.score && a.id < b.id);
  });
  std::copy_n(all.begin(), best.size(), best.begin());
}

/// `logits` has no gaps, and its columns are the classes in `block`.
void rule_out(const ClassQueries& queries, View logits, RowRange block, Stream& stream) {
  std::vector<Index> cells;
  for (Index query = 0, at = 0; query < queries.size(); ++query) {
    for (; at < queries.excluded_ends[query]; ++at) {
      const Index col = block.place_of(queries.excluded[at]);
      if (col < block.count) cells.push_back(query * logits.cols + col);
    }
  }
  Tensor penalties(stream.device(), logits.dtype, std::ssize(cells), 1);
  stream.launch(kernels::fill(penalties.view(), ops::kRuledOut));
  stream.launch(
      kernels::ScatterAddRows{.source = penalties.view(),
                              .rows = stream.stage<Index>(cells),
                              .out = {logits.data, logits.dtype, logits.rows * logits.cols, 1, 1}});
}

void take_best(ConstView logits, RowRange block, ClassScores& scores, Stream& stream) {
  const Index count = std::min(scores.best_count, block.count);
  const TopColumns top = top_columns(logits, count, stream);
  std::vector<Class> found;
  for (Index query = 0; query < logits.rows; ++query) {
    found.clear();
    for (Index at = query * count; at < (query + 1) * count; ++at) {
      if (top.values[at] > ops::kRuledOut / 2) {
        found.push_back({top.values[at], block.row(top.columns[at])});
      }
    }
    merge_best(std::span(scores.best).subspan(query * scores.best_count, scores.best_count), found);
  }
}

}  // namespace

void ClassQueries::append(const ClassQueries& more) {
  for (const Index end : more.excluded_ends) excluded_ends.push_back(std::ssize(excluded) + end);
  features.insert(features.end(), more.features.begin(), more.features.end());
  targets.insert(targets.end(), more.targets.begin(), more.targets.end());
  excluded.insert(excluded.end(), more.excluded.begin(), more.excluded.end());
}

ClassScores::ClassScores(Index queries, Index count)
    : best_count(count), losses(queries, {kLowest}), best(queries * count, {kLowest}) {}

void ClassScores::merge(const ClassScores& other) {
  for (Index query = 0; query < std::ssize(losses); ++query) {
    const auto [low, high] =
        std::minmax({losses[query].log_sum_exp, other.losses[query].log_sum_exp});
    const double both = losses[query].log_sum_exp + other.losses[query].log_sum_exp;
    // minmax may drop a NaN, which the sum keeps.
    losses[query].log_sum_exp =
        std::isnan(both) ? both : high + (low == kLowest ? 0 : std::log1p(std::exp(low - high)));
    losses[query].target_score += other.losses[query].target_score;
    merge_best(std::span(best).subspan(query * best_count, best_count), other.best_of(query));
  }
}

ClassScores score_classes(const ClassQueries& queries, Index best_count, const Classes& classes,
                          Stream& stream) {
  const auto& [weights, bias, range, scale] = classes;
  const Index rows = queries.size();
  ClassScores scores(rows, best_count);
  if (rows == 0 || range.count == 0) return scores;

  Tensor features(stream.device(), weights.dtype, rows, weights.cols);
  write_values(stream, queries.features, features.view());
  stream.launch(kernels::scale(features.view(), scale, features.view()));
  std::vector<Index> places;
  for (const Index target : queries.targets) places.push_back(range.place_of(target));

  const Index width = std::min(std::max(kScoresInBlock / rows, kSmallestBlock), range.count);
  Tensor room(stream.device(), weights.dtype, rows, width);
  Tensor sums(stream.device(), weights.dtype, rows, 2);
  for (Index first = 0; first < range.count; first += width) {
    const RowRange block{range.row(first), range.step, std::min(width, range.count - first)};
    const View logits{room.view().data, weights.dtype, rows, block.count, block.count};
    stream.launch(kernels::MatMul{
        .a = features.view(),
        .b = weights.slice_rows(first, block.count),
        .transpose_b = true,
        .addend = bias.data == nullptr ? bias : bias.slice_cols(first, block.count).broadcast(rows),
        .out = logits});
    stream.launch(kernels::SoftmaxLoss{
        .logits = logits,
        .first_class = first,
        .targets = {.classes = stream.stage<Index>(places), .class_count = range.count},
        .loss = sums.view().slice_cols(0, 1),
        .log_sum_exp = sums.view().slice_cols(1, 1)});
    if (best_count == 0) continue;
    rule_out(queries, logits, block, stream);
    take_best(logits, block, scores, stream);
  }

  const std::vector<double> pairs = read_values(stream, sums.view());
  for (Index query = 0; query < rows; ++query) {
    const double log_sum_exp = pairs[2 * query + 1];
    scores.losses[query] = {log_sum_exp,
                            places[query] < range.count ? log_sum_exp - pairs[2 * query] : 0};
  }
  return scores;
}

void tally_scores(const ClassQueries& queries, const ClassScores& scores, Tally& tally) {
  for (Index query = 0; query < queries.size(); ++query) {
    tally[Tally::kLoss] += scores.losses[query].log_sum_exp - scores.losses[query].target_score;
    tally[Tally::kLossTerms] += 1;
    const std::span<const Class> best = scores.best_of(query);
    const auto found = std::ranges::find(best, queries.targets[query], &Class::id);
    if (found != best.end()) tally.count_hit(found - best.begin());
  }
}

}  // namespace troupe::nn
