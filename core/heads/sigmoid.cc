// Independent labels, of which any number apply to a row.

#include <algorithm>
#include <cmath>
#include <set>

#include "core/heads/head_kinds.h"
#include "core/metrics/classes.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

class SigmoidHead final : public Head {
 public:
  explicit SigmoidHead(const HeadSite& site)
      : Head(site.scope.name(), site.field),
        classes_(site.classes()),
        threshold_(site.options.number("threshold")) {
    if (site.target().is_generated) throw InputError("a model that generates needs a softmax");
    weight = site.scope.matrix("weight", classes_, site.input.type().width);
    // About one label applies at first. From zero, the many that do not would swamp early training.
    bias = site.scope.vector("bias", classes_, -std::log(static_cast<double>(classes_)));
    logits = ops::linear(site.input, weight, bias);
    if (answers_each_token() && site.read_target({}).type().layout != logits.type().layout) {
      throw InputError("'{}' has no label for each row of the input; pool the input first",
                       site.target().name);
    }
    const Value truths = site.derive(
        logits.type(),
        [this](const data::Batch& batch, const Negatives&) { return multi_hot(batch); }, {});
    loss_of = [truths, share = 1 / static_cast<double>(classes_)](Value scores) {
      const Value each = ops::formula("softplus(z) - y * z", {{"z", scores}, {"y", truths}});
      return ops::linear(each, ops::constant_row(each, share));
    };
    loss = training_loss = loss_of(logits);
  }

  /// That no label applies is a target too.
  [[nodiscard]] std::vector<double> counted_rows(const data::Batch& batch) const override {
    std::vector<double> all(row_count(batch), 1);
    return all;
  }

  void score(const HeadRun& run, MetricState& state) const override {
    score_loss(run, state);
    const std::vector<double> scores = run.read(logits);
    for (Index row = 0; row < row_count(run.batch); ++row) {
      const auto names_of = [&](std::span<const Index> ids) {
        std::vector<std::string_view> names;
        for (const Index id : ids) names.emplace_back(run.dataset.label(field, id));
        return names;
      };
      const std::span<const double> own = std::span(scores).subspan(row * classes_, classes_);
      const std::span<const Index> truth = targets_of(run.batch, row);
      count_labels(state, names_of(best_of(own, std::nullopt)), names_of(truth));
      state.add("rows", 1);
      state.add("right first", std::ranges::count(truth, best_of(own, 1).front()) > 0 ? 1 : 0);
    }
  }

  /// Without `top_k`, the labels above the threshold.
  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> top_k) const override {
    const std::vector<double> scores = run.read(logits);
    Answer rows(std::ssize(scores) / classes_);
    for (Index row = 0; std::vector<Choice> & choices : rows) {
      const std::span<const double> own = std::span(scores).subspan(row++ * classes_, classes_);
      for (const Index id : best_of(own, top_k)) {
        choices.push_back({run.dataset.label(field, id), 1 / (1 + std::exp(-own[id]))});
      }
    }
    return by_example(run.batch, std::move(rows));
  }

  [[nodiscard]] bool is_right(std::span<const Choice> choices,
                              std::span<const std::string> right) const override {
    std::set<std::string> given;
    for (const Choice& choice : choices) given.insert(choice.text);
    return given == std::set(right.begin(), right.end());
  }

 private:
  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    return {{"f1", micro_f1(state)},
            {"macro_f1", macro_f1(state)},
            {"p_at_1", state.ratio("right first", "rows")}};
  }

  /// A sigmoid is a softmax over zero and the score.
  [[nodiscard]] TemperatureSlopes slopes_of(std::span<const double> row,
                                            std::span<const Index> targets) const override {
    TemperatureSlopes slopes;
    for (Index id = 0; id < classes_; ++id) {
      slopes.add(std::array{0.0, row[id]}, std::ranges::count(targets, id) > 0 ? row[id] : 0);
    }
    return slopes;
  }

  [[nodiscard]] Feed multi_hot(const data::Batch& batch) const {
    const Index rows = row_count(batch);
    Feed feed{.numbers = std::vector<double>(rows * classes_)};
    for (Index row = 0; row < rows; ++row) {
      for (const Index id : targets_of(batch, row)) {
        if (id < classes_) feed.numbers[row * classes_ + id] = 1;
      }
    }
    return feed;
  }

  /// The highest first, and of equals the lower id.
  [[nodiscard]] std::vector<Index> best_of(std::span<const double> scores,
                                           std::optional<Index> count) const {
    const double least = std::log(threshold_ / (1 - threshold_));
    std::vector<Index> ids;
    for (Index id = 0; id < classes_; ++id) {
      if (count || scores[id] > least) ids.push_back(id);
    }
    const Index kept = std::min(count.value_or(classes_), std::ssize(ids));
    std::ranges::partial_sort(ids, ids.begin() + kept, {}, [&](Index id) {
      return std::pair(std::isnan(scores[id]) ? INFINITY : -scores[id], id);
    });
    ids.resize(kept);
    return ids;
  }

  Index classes_;
  double threshold_;
};

}  // namespace

HeadKind sigmoid_head() { return {"sigmoid", data::Content::kTokens, make_head<SigmoidHead>}; }

}  // namespace troupe
