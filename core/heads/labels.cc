// Labels: one or several for each example, or one for each token.

#include "core/heads/labels.h"

#include <algorithm>
#include <cmath>

#include "core/heads/softmax.h"
#include "core/metrics/chunks.h"
#include "core/metrics/classes.h"

namespace troupe {

void LabelHead::note_target(const HeadSite& site) {
  has_many_ = !site.target().levels().empty() && !answers_each_token();
  if (!answers_each_token()) return;
  const std::vector<std::string>& tags = site.encoding.vocabulary(field).tokens();
  // The first release gave such tags no F1, so its checkpoints hold a best accuracy instead.
  const auto is_middle = [](const std::string& tag) { return tag.starts_with('M'); };
  const bool keeps_accuracy = site.encoding.format && site.encoding.format->dialect().as_released &&
                              std::ranges::any_of(tags, is_middle);
  has_chunks_ = are_chunk_tags(tags) && !keeps_accuracy;
}

void LabelHead::score(const HeadRun& run, MetricState& state) const {
  score_loss(run, state);
  const std::vector<Index> best = best_labels(run);
  double right = 0;
  std::vector<std::string_view> truth;
  for (Index row = 0; row < std::ssize(best); ++row) {
    const std::string_view given = run.dataset.label(field, best[row]);
    truth.clear();
    for (const Index id : targets_of(run.batch, row)) {
      truth.emplace_back(run.dataset.label(field, id));
    }
    right += std::ranges::count(truth, given) > 0 ? 1 : 0;
    if (!has_chunks_) count_labels(state, std::span(&given, 1), truth);
    if (truth.size() == 1) count_confusion(state, given, truth.front());
  }
  state.add("right", right);
  state.add("predictions", static_cast<double>(best.size()));
  state.add("true labels", static_cast<double>(run.batch.fields[field].ids.size()));
  if (has_chunks_) score_chunks(run, best, state);
}

Metrics LabelHead::own_metrics(const MetricState& state) const {
  const double accuracy = state.ratio("right", "predictions");
  Metrics own{{has_many_ ? "p_at_1" : "accuracy", accuracy}};
  if (has_many_) own.emplace_back("r_at_1", state.ratio("right", "true labels"));
  if (has_chunks_) own.emplace(own.begin(), "f1", micro_f1(state));
  own.emplace_back("macro_f1", macro_f1(state));
  return own;
}

void LabelHead::score_chunks(const HeadRun& run, std::span<const Index> best,
                             MetricState& state) const {
  const data::FieldBatch& truth = run.batch.fields[field];
  const std::span<const Index> offsets = truth.layout->offsets();
  for (std::size_t sentence = 0; sentence + 1 < offsets.size(); ++sentence) {
    const auto tags_of = [&](std::span<const Index> ids) {
      std::vector<std::string_view> tags;
      for (Index row = offsets[sentence]; row < offsets[sentence + 1]; ++row) {
        tags.emplace_back(run.dataset.label(field, ids[row]));
      }
      return tags;
    };
    count_chunks(state, tags_of(best), tags_of(truth.ids));
  }
}

namespace {

/// Each row picks its label alone.
class SoftmaxLabelHead final : public LabelHead {
 public:
  explicit SoftmaxLabelHead(const HeadSite& site) : LabelHead(site.scope.name(), site.field) {
    add_softmax_loss(site, *this);
    note_target(site);
  }

  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> top_k) const override {
    const ConstView scores = run.executor.result(logits);
    Answer rows(scores.rows);
    if (rows.empty()) return by_example(run.batch, rows);
    const decode::Choices best =
        decode::choose(scores, top_k.value_or(1), /*end_token=*/0, run.stream);
    for (Index at = 0; at < std::ssize(best.tokens); ++at) {
      rows[at / best.count].push_back(
          {run.dataset.label(field, best.tokens[at]), std::exp(best.log_probabilities[at])});
    }
    return by_example(run.batch, std::move(rows));
  }

 private:
  [[nodiscard]] std::vector<Index> best_labels(const HeadRun& run) const override {
    return decode::top_columns(run.executor.result(logits), 1, run.stream).columns;
  }
};

}  // namespace

std::unique_ptr<Head> make_label_head(const HeadSite& site) {
  return std::make_unique<SoftmaxLabelHead>(site);
}

}  // namespace troupe
