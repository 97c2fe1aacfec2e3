// One score for a target of 0 or 1, such as a click.

#include <array>
#include <cmath>

#include "core/heads/head_kinds.h"
#include "core/metrics/classes.h"
#include "core/metrics/ranks.h"
#include "core/nn/layers.h"
#include "core/tensor/tensor.h"

namespace troupe {
namespace {

double chance_of(double logit) { return 1 / (1 + std::exp(-logit)); }

/// Its logits are those of the classes 0 and 1: zero, and the score.
class LogisticHead final : public Head {
 public:
  explicit LogisticHead(const HeadSite& site) : Head(site.scope.name(), site.field) {
    logits = nn::logistic_scores(site.scope, site.input);
    const Value targets = site.read_target({});
    loss_of = [targets](Value scores) { return ops::softmax_cross_entropy(scores, targets); };
    loss = training_loss = loss_of(logits);
    if (targets.type().layout != logits.type().layout) {
      throw InputError("a logistic loss needs exactly one '{}' for each row of its input",
                       site.target().name);
    }
    read_class_weights(site);
    if (site.options.has("negative_rate")) correct_for(site.options.number("negative_rate"));
    if (!site.options.has("group_by")) return;
    groups_ = site.encoding.index_of(field_of_groups(site.options));
    if (answers_each_token() || !site.encoding.fields[*groups_].levels().empty()) {
      throw InputError("group_by needs one score and one '{}' for each example",
                       site.options.text("group_by"));
    }
  }

  void score(const HeadRun& run, MetricState& state) const override {
    score_loss(run, state);
    const std::vector<Index>& truths = run.batch.fields[field].ids;
    const std::vector<double> weights = row_weights(run.batch, /*is_training=*/false);
    const std::vector<double> all = scores(run);
    for (std::size_t row = 0; row < all.size(); ++row) {
      const double logit = all[row];
      const auto truth = static_cast<double>(truths[row]);
      state.keep("scores",
                 {logit, truth, groups_ ? run.batch.fields[*groups_].keys[row].hash() : 0});
      state.add("expected ones", weights[row] * chance_of(logit));
      state.add("ones", weights[row] * truth);
      const std::string_view given = logit > 0 ? "1" : "0";
      const std::string_view right = truth == 1 ? "1" : "0";
      count_labels(state, std::span(&given, 1), std::span(&right, 1));
      count_confusion(state, given, right);
    }
  }

  /// The score of either label is the chance of a 1.
  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> /*top_k*/) const override {
    Answer rows;
    for (const double logit : scores(run)) {
      rows.push_back({{logit > 0 ? "1" : "0", chance_of(logit)}});
    }
    return by_example(run.batch, std::move(rows));
  }

  void allow_top_k(Index top_k, DecodeOptions& /*decode*/) const override {
    if (top_k == 1) return;
    throw InputError("--top-k {}: a logistic model has one score, which --scores prints", top_k);
  }

  [[nodiscard]] std::vector<std::string> labels(const data::Encoding& /*encoding*/) const override {
    return {"0", "1"};
  }

  [[nodiscard]] std::vector<std::string> right_answers(const data::Dataset& dataset,
                                                       Index example) const override {
    std::vector<std::string> right;
    for (const Index id : dataset.ids_of(field, example)) right.push_back(std::to_string(id));
    return right;
  }

 private:
  /// Keeping a share of the negatives divides the odds by it. Training learns those odds.
  void correct_for(double negative_rate) {
    const std::vector<Value> both = ops::split(logits, std::array<Index, 2>{1, 1});
    const Value shift = ops::constant_row(both[1], std::log(negative_rate));
    logits = ops::concat(std::array{both[0], ops::add(both[1], shift)});
    loss = loss_of(logits);
  }

  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    const double ones = state.sum("ones");
    Metrics all{{"auc", area_under_curve(state.samples("scores"))},
                {"accuracy", micro_f1(state)},  // They are one thing where each row has one label.
                {"macro_f1", macro_f1(state)},
                {"calibration", ones == 0 ? NAN : state.sum("expected ones") / ones}};
    if (groups_) all.emplace_back("group_auc", group_area_under_curve(state.samples("scores")));
    return all;
  }

  [[nodiscard]] std::vector<double> scores(const HeadRun& run) const {
    return read_values(run.stream, run.executor.result(logits).slice_cols(1, 1));
  }

  std::optional<int> groups_;  ///< A field.
};

}  // namespace

HeadKind logistic_head() {
  return {.name = "logistic",
          .target = data::Content::kTruths,
          .build = make_head<LogisticHead>,
          .has_groups = true};
}

}  // namespace troupe
