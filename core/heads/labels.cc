// Labels: one or several for each example, or one for each token.

#include "core/heads/labels.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/heads/softmax.h"
#include "core/metrics/chunks.h"
#include "core/metrics/classes.h"

namespace troupe {

void LabelHead::note_target(const HeadSite& site) {
  has_many_ = !site.target().levels().empty() && !answers_each_token();
  has_chunks_ = answers_each_token() && are_chunk_tags(site.encoding.vocabulary(field).tokens());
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

data::Warnings LabelHead::check_training_set(const data::Dataset& dataset) const {
  data::Warnings warnings;
  if (has_many_ || has_chunks_) return warnings;
  warn_of_lone_labels(dataset, warnings);
  if (!answers_each_token()) warn_of_like_labels(dataset, warnings);
  return warnings;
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

/// As when the columns are in another order, or cut at another delimiter.
void LabelHead::warn_of_lone_labels(const data::Dataset& dataset, data::Warnings& warnings) const {
  constexpr Index kFewestLabels = 20;
  const data::Vocabulary& known = dataset.encoding().vocabulary(field);
  if (known.size() < kFewestLabels || 4 * known.size() < dataset.size()) return;
  Index lone = 0;
  for (Index id = 0; id < known.size(); ++id) lone += known.count(id) == 1 ? 1 : 0;
  if (2 * lone <= known.size()) return;
  warnings.push_back(format_message(
      "{} of the {} labels occur only once, such as '{}'; is the data in the right format?", lone,
      known.size(), known.tokens().back()));
}

/// Such as "Pos", "pos" and "pos.", which become three classes.
void LabelHead::warn_of_like_labels(const data::Dataset& dataset, data::Warnings& warnings) const {
  std::map<std::string, std::string> by_gist;
  for (const std::string& label : dataset.encoding().vocabulary(field).tokens()) {
    const std::string gist = data::lowercase(label.substr(0, label.find_last_not_of('.') + 1));
    const auto [other, is_new] = by_gist.try_emplace(gist, label);
    if (is_new) continue;
    return warnings.push_back(
        format_message("the labels '{}' and '{}' are two classes", other->second, label));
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
