// A softmax over the next item of a history, which is scored by where it ranks the last one.

#include <algorithm>
#include <cmath>

#include "core/heads/softmax.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

class RankingHead final : public Head {
 public:
  explicit RankingHead(const HeadSite& site) : Head(site.scope.name(), site.field) {
    add_softmax_loss(site, *this);
    extract_step(logits);  // It needs no search, but this shows that no position reads a later one.
    form = Form::kItems;
    queries = ops::pool(site.input, PoolKind::kLast);
    ranked_classes = 10;
  }

  void score(const HeadRun& run, MetricState& state) const override { score_loss(run, state); }

  [[nodiscard]] decode::ClassQueries ask(const HeadRun& run) const override {
    const data::FieldBatch& items = run.batch.fields[field];
    decode::ClassQueries asked{run.read(queries)};
    std::vector<Index>& excluded = asked.excluded;
    for (Index start = 0; const Index end : items.layout->offsets().subspan(1)) {
      asked.targets.push_back(items.ids[end - 1]);
      excluded.insert(excluded.end(), {data::kUnknownId, data::kEndId});
      if (run.decode.excludes_seen) {
        excluded.insert(excluded.end(), &items.ids[start], &items.ids[end - 1]);
      }
      asked.excluded_ends.push_back(std::ssize(excluded));
      start = end;
    }
    return asked;
  }

  void count_scores(const decode::ClassQueries& asked, const decode::ClassScores& scores,
                    MetricState& state) const override {
    Head::count_scores(asked, scores, state);
    for (Index query = 0; query < asked.size(); ++query) {
      const auto best = scores.best_of(query);
      const auto found =
          std::ranges::find(best, asked.targets[query], &decode::ClassScores::Class::id);
      if (found == best.end()) continue;
      state.add("hits", 1);
      state.add("discounted hits", 1 / std::log2(found - best.begin() + 2));
    }
  }

  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> top_k) const override {
    const Index count = top_k.value_or(run.is_scoring ? ranked_classes : run.decode.items);
    const decode::ClassScores scores =
        score_queries(run, ask(run), std::min(count, logits.type().width));
    Answer rows(scores.losses.size());
    for (Index row = 0; row < std::ssize(rows); ++row) {
      for (const auto& [score, id] : scores.best_of(row)) {
        if (id < 0) break;
        rows[row].push_back({run.dataset.label(field, id), score - scores.losses[row].log_sum_exp});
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
  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    return {{fmt::format("hr_at_{}", ranked_classes), state.ratio("hits", kExamples)},
            {fmt::format("ndcg_at_{}", ranked_classes), state.ratio("discounted hits", kExamples)}};
  }
};

}  // namespace

std::unique_ptr<Head> make_ranking_head(const HeadSite& site) {
  return std::make_unique<RankingHead>(site);
}

}  // namespace troupe
