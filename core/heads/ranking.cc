// A softmax over the next item of a history, which is scored by where it ranks the last one.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/data/encode/catalog.h"
#include "core/data/formats/events.h"
#include "core/heads/softmax.h"
#include "core/metrics/retrieval.h"
#include "core/ops/ops.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

struct Ranked {
  Index id = 0;
  double score = 0;  ///< Its log-probability among the classes that were scored.
};

std::vector<std::vector<Ranked>> best_classes(const decode::ClassQueries& asked, Index count,
                                              const decode::Classes& classes, Stream& stream) {
  const decode::ClassScores scores =
      decode::score_classes(asked, std::min(count, classes.range.count), classes, stream);
  std::vector<std::vector<Ranked>> rows(asked.size());
  for (Index row = 0; row < asked.size(); ++row) {
    for (const auto& [score, id] : scores.best_of(row)) {
      if (id >= 0) rows[row].push_back({id, score - scores.losses[row].log_sum_exp});
    }
  }
  return rows;
}

/// The same among candidates, for the queries from `first` to `end`. It reads only their rows.
std::vector<std::vector<Ranked>> best_candidates(const decode::ClassQueries& all, Index first,
                                                 Index end, std::span<const Index> candidates,
                                                 Index count, const decode::Classes& classes,
                                                 Stream& stream) {
  const Index width = classes.weights.cols;
  decode::ClassQueries asked{
      {all.features.begin() + first * width, all.features.begin() + end * width},
      std::vector<Index>(end - first)};
  for (Index query = first; query < end; ++query) {
    for (const Index id : all.excluded_of(query)) {
      const auto found = std::ranges::lower_bound(candidates, id);
      if (found != candidates.end() && *found == id) {
        asked.excluded.push_back(found - candidates.begin());
      }
    }
    asked.excluded_ends.push_back(std::ssize(asked.excluded));
  }

  const Index size = std::ssize(candidates);
  const bool has_bias = classes.bias.data != nullptr;
  Tensor weights(stream.device(), classes.weights.dtype, size, width);
  Tensor bias(stream.device(), classes.weights.dtype, 1, size);
  stream.launch(kernels::GatherRows{classes.weights, stream.stage(candidates), weights.view()});
  if (has_bias) {
    stream.launch(kernels::GatherRows{as_column(classes.bias), stream.stage(candidates),
                                      as_column(bias.view())});
  }
  std::vector<std::vector<Ranked>> rows = best_classes(
      asked, count, {weights.view(), has_bias ? bias.view() : View(), RowRange::all(size)}, stream);
  for (Ranked& one : rows | std::views::join) one.id = candidates[one.id];
  return rows;
}

class RankingHead final : public Head {
 public:
  explicit RankingHead(const HeadSite& site)
      : Head(site.scope.name(), site.field),
        cutoffs_(site.cutoffs.begin(), site.cutoffs.end()),
        later_field_(site.encoding.find(data::kLaterItems)),
        catalog_(site.encoding.catalog) {
    add_softmax_loss(site, *this);
    extract_step(logits);  // It needs no search, but this shows that no position reads a later one.
    form = Form::kItems;
    queries = ops::pool(site.input, PoolKind::kLast);
    ranked_classes = cutoffs_.front();
  }

  [[nodiscard]] std::vector<double> counted_rows(const data::Batch& batch) const override {
    std::vector<double> all(row_count(batch), 1);
    return all;
  }

  void score(const HeadRun& run, MetricState& state) const override { score_loss(run, state); }

  [[nodiscard]] decode::ClassQueries ask(const HeadRun& run) const override {
    return queries_of(run, later_field_);
  }

  [[nodiscard]] std::vector<std::vector<double>> losses(const HeadRun& run) const override {
    const decode::ClassScores scores =
        decode::score_classes(queries_of(run, std::nullopt), 0, classes_in(run), run.stream);
    return by_example(run.batch, scores.cross_entropies());
  }

  void count_scores(const decode::ClassQueries& asked, const decode::ClassScores& scores,
                    MetricState& state) const override {
    Head::count_scores(asked, scores, state);
    std::vector<double> ranks;
    for (Index query = 0; query < asked.size(); ++query) {
      const Index target = asked.targets[query];
      const bool is_excluded = std::ranges::count(asked.excluded_of(query), target) > 0;
      ranks.push_back(is_excluded ? kUnranked : scores.losses[query].ahead + 1);
      // A model that has diverged places nothing.
      if (std::isnan(scores.losses[query].target_score)) ranks.back() = kUnranked;
      if (catalog_ && catalog_->is_cold(target)) count_cold_rank(state, ranks.back(), cutoffs_);
      if (query + 1 < asked.size() && asked.continues[query + 1]) continue;
      count_ranks(state, ranks, cutoffs_);
      ranks.clear();
    }
  }

  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> top_k) const override {
    const Index count = top_k.value_or(run.is_scoring ? ranked_classes : run.decode.items);
    const decode::ClassQueries asked = queries_of(run, std::nullopt);
    const decode::Classes classes = classes_in(run);
    std::vector<std::vector<Ranked>> best;
    if (run.candidates.empty()) best = best_classes(asked, count, classes, run.stream);
    // Examples in a row that have one list share its product.
    for (Index first = 0, end = 0; first < std::ssize(run.candidates); first = end) {
      while (end < asked.size() && run.candidates[end] == run.candidates[first]) ++end;
      std::ranges::move(
          best_candidates(asked, first, end, *run.candidates[first], count, classes, run.stream),
          std::back_inserter(best));
    }
    Answer rows(best.size());
    for (std::size_t row = 0; row < best.size(); ++row) {
      for (const auto [id, score] : best[row]) {
        rows[row].push_back({catalog_ ? catalog_->name(id) : run.dataset.label(field, id), score});
      }
    }
    return by_example(run.batch, std::move(rows));
  }

  [[nodiscard]] std::vector<std::string> right_answers(const data::Dataset& dataset,
                                                       Index example) const override {
    return {dataset.label(field, dataset.ids_of(field, example).back())};
  }

  [[nodiscard]] bool is_right(std::span<const Choice> choices,
                              std::span<const std::string> right) const override {
    return std::ranges::count(choices, right.front(), &Choice::text) > 0;
  }

  [[nodiscard]] data::Warnings check_scored_set(const data::Dataset& dataset,
                                                std::string_view called,
                                                const DecodeOptions& decode) const override {
    Index repeats = 0;
    for (Index example = 0; decode.excludes_seen && example < dataset.size(); ++example) {
      const std::vector<Index> items = dataset.ids_of(field, example);
      if (items.back() != data::kUnknownId && std::ranges::count(items, items.back()) > 1) {
        ++repeats;
      }
    }
    if (repeats == 0) return {};
    return {
        fmt::format("{} of the {} last items of {} are in their histories already, and count as "
                    "misses under decode.exclude_seen",
                    repeats, dataset.size(), called)};
  }

 private:
  /// One for each example, and after it one for each other item in the field of later items.
  [[nodiscard]] decode::ClassQueries queries_of(const HeadRun& run,
                                                std::optional<int> later) const {
    const std::vector<double> features = run.read(queries);
    const Index width = queries.type().width;
    decode::ClassQueries asked;
    for (Index example = 0; example < run.batch.example_count; ++example) {
      const std::span<const Index> items = run.batch.fields[field].ids_of(example);
      std::vector<Index> targets{items.back()};
      for (const Index id : later ? run.batch.fields[*later].ids_of(example) : items.first(0)) {
        if (id == data::kUnknownId || std::ranges::count(targets, id) == 0) targets.push_back(id);
      }
      for (const Index& target : targets) {
        std::ranges::copy(std::span(features).subspan(example * width, width),
                          std::back_inserter(asked.features));
        asked.targets.push_back(target);
        asked.continues.push_back(&target != targets.data());
        asked.excluded.insert(asked.excluded.end(), {data::kUnknownId, data::kEndId});
        if (run.decode.excludes_seen) {
          asked.excluded.insert(asked.excluded.end(), items.begin(), items.end() - 1);
        }
        asked.excluded_ends.push_back(std::ssize(asked.excluded));
      }
    }
    return asked;
  }

  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    Metrics all = retrieval_metrics(state, cutoffs_, /*has_recall=*/later_field_.has_value());
    if (!catalog_ || !catalog_->is_cold(catalog_->size() - 1)) return all;
    std::ranges::move(cold_metrics(state, cutoffs_), std::back_inserter(all));
    return all;
  }

  std::vector<Index> cutoffs_;
  std::optional<int> later_field_;
  std::shared_ptr<const data::Catalog> catalog_;  ///< With an item tower.
};

}  // namespace

std::unique_ptr<Head> make_ranking_head(const HeadSite& site) {
  return std::make_unique<RankingHead>(site);
}

}  // namespace troupe
