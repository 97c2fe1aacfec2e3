// One number for each row, such as a rating.

#include <array>
#include <cmath>

#include "core/heads/head_kinds.h"
#include "core/metrics/ranks.h"
#include "core/nn/layers.h"

namespace troupe {
namespace {

/// As PyTorch's MSELoss, L1Loss and HuberLoss.
std::string loss_formula(const nn::Options& options) {
  const std::string kind = options.text("loss");
  if (options.has("delta") && kind != "huber") throw InputError("only `loss: huber` has a delta");
  if (kind == "squared") return "(z - y)^2";
  if (kind == "absolute") return "abs(z - y)";
  return fmt::format("min(abs(z - y), {0}) * (abs(z - y) - min(abs(z - y), {0}) / 2)",
                     options.has("delta") ? options.number("delta") : 1);
}

template <class Term>
double mean_over(const Samples& samples, const Term& term) {
  const double sum = samples.sum(term);
  return sum / samples.count();
}

/// NaN if either number is always the same.
double pearson(const Samples& samples) {
  const std::vector<Sample> firsts = samples.allgather(
      samples.own.empty() ? std::vector<Sample>() : std::vector{samples.own.front()});
  const auto varies = [&](double Sample::* of) {
    return samples.sum([&](const Sample& one) { return one.*of != firsts.front().*of ? 1 : 0; }) >
           0;
  };
  if (!varies(&Sample::predicted) || !varies(&Sample::truth)) return NAN;
  const auto covariance = [&](double Sample::* a, double Sample::* b) {
    const double mean_a = mean_over(samples, a);
    const double mean_b = mean_over(samples, b);
    return mean_over(samples,
                     [&](const Sample& one) { return (one.*a - mean_a) * (one.*b - mean_b); });
  };
  return covariance(&Sample::predicted, &Sample::truth) /
         std::sqrt(covariance(&Sample::predicted, &Sample::predicted) *
                   covariance(&Sample::truth, &Sample::truth));
}

double spearman(const Samples& samples) {
  return pearson(ranked_by(&Sample::truth, ranked_by(&Sample::predicted, samples)));
}

std::string spelt(double number) { return fmt::format("{:.7g}", number); }

class RegressionHead final : public Head {
 public:
  explicit RegressionHead(const HeadSite& site) : Head(site.scope.name(), site.field) {
    form = Form::kNumbers;
    logits = nn::linear(site.scope, site.input, 1);
    const Value targets = site.read_target({});
    if (targets.type().layout != logits.type().layout) {
      throw InputError("a regression needs exactly one '{}' for each row of its input",
                       site.target().name);
    }
    loss = training_loss =
        ops::formula(loss_formula(site.options), {{"z", logits}, {"y", targets}});
  }

  void score(const HeadRun& run, MetricState& state) const override {
    score_loss(run, state);
    const std::vector<double>& truths = run.batch.fields[field].numbers;
    for (std::size_t row = 0; const double number : run.read(logits)) {
      state.keep("numbers", {number, truths[row++]});
    }
  }

  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> /*top_k*/) const override {
    Answer rows;
    for (const double number : run.read(logits)) rows.push_back({{spelt(number), number}});
    return by_example(run.batch, std::move(rows));
  }

  void allow_top_k(Index top_k, DecodeOptions& /*decode*/) const override {
    if (top_k > 1) throw InputError("--top-k {}: a regression has one answer", top_k);
  }

  [[nodiscard]] std::vector<std::string> labels(const data::Encoding& encoding) const override {
    return {encoding.fields[field].name};
  }

  [[nodiscard]] std::vector<std::string> right_answers(const data::Dataset& dataset,
                                                       Index example) const override {
    const data::Ragged own = dataset.gather(field, std::array{example});
    std::vector<std::string> right;
    for (const double number : own.numbers) right.push_back(spelt(number));
    return right;
  }

 private:
  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    const Samples all = state.samples("numbers");
    const auto error = [](const Sample& one) { return std::abs(one.predicted - one.truth); };
    return {{"mse", mean_over(all, [&](const Sample& one) { return error(one) * error(one); })},
            {"mae", mean_over(all, error)},
            {"pearson", pearson(all)},
            {"spearman", spearman(all)}};
  }
};

}  // namespace

HeadKind regression_head() {
  return {"regression", data::Content::kNumbers, make_head<RegressionHead>, {"mse", "mae"}};
}

}  // namespace troupe
