#include "core/heads/head.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/suggest.h"
#include "core/tensor/tensor.h"

namespace troupe {

std::vector<double> HeadRun::read(Value value) const {
  return read_values(stream, executor.result(value));
}

std::vector<Value> Head::values(bool is_scoring) const {
  const Value of_loss = queries ? queries : loss;
  if (is_scoring && is_scored_by_loss) return {of_loss};
  std::vector<Value> all = step ? step->preamble() : std::vector{queries ? queries : logits};
  if (transitions) all.push_back(transitions);
  if (is_scoring && !queries) all.push_back(loss);
  return all;
}

bool Head::has_lists(const data::Batch& batch) const {
  return batch.fields[field].layout->parent() && !has_token_rows();
}

Index Head::row_count(const data::Batch& batch) const {
  return has_lists(batch) ? batch.example_count : std::ssize(batch.fields[field].ids);
}

std::span<const Index> Head::targets_of(const data::Batch& batch, Index row) const {
  const data::FieldBatch& targets = batch.fields[field];
  return has_lists(batch) ? targets.ids_of(row) : std::span(targets.ids).subspan(row, 1);
}

std::vector<double> Head::counted_rows(const data::Batch& batch) const {
  const auto is_known = [classes = logits.type().width](Index id) { return id < classes; };
  std::vector<double> counted(row_count(batch));
  for (Index row = 0; double& one : counted) {
    one = std::ranges::any_of(targets_of(batch, row++), is_known) ? 1 : 0;
  }
  return counted;
}

void Head::read_class_weights(const HeadSite& site) {
  if (!site.options.has("class_weights")) return;
  const std::vector<std::string> known = labels(site.encoding);
  class_weights_.assign(known.size(), 1);
  for (const nn::Options& entry : site.options.parts("class_weights")) {
    const std::string label = entry.text("key");
    const auto found = std::ranges::find(known, label);
    if (found == known.end()) {
      throw InputError("class_weights: the training data has no label '{}'; {}", label,
                       suggest(label, known));
    }
    class_weights_[found - known.begin()] = entry.number("weight");
  }
}

std::vector<double> Head::row_weights(const data::Batch& batch, bool is_training) const {
  std::vector<double> weights = counted_rows(batch);
  for (Index row = 0; is_training && !class_weights_.empty() && row < std::ssize(weights); ++row) {
    double sum = 0;
    double known = 0;
    for (const Index id : targets_of(batch, row)) {
      if (id >= std::ssize(class_weights_)) continue;
      sum += class_weights_[id];
      known += 1;
    }
    if (known > 0) weights[row] = sum / known;
  }
  if (!example_weights) return weights;
  const data::FieldBatch& given = batch.fields[*example_weights];
  const bool is_by_owner = has_token_rows() && !given.layout->parent();
  for (Index row = 0; row < std::ssize(weights); ++row) {
    weights[row] *= given.numbers[is_by_owner ? batch.fields[field].layout->owners()[row] : row];
  }
  return weights;
}

std::vector<Index> Head::tower_items(const data::Batch& batch, const Negatives& negatives) const {
  std::vector<Index> items = negatives.rows();
  std::ranges::copy(batch.fields[field].ids, std::back_inserter(items));
  return items;
}

void Head::score_loss(const HeadRun& run, MetricState& state) const {
  if (queries) {
    decode::ClassQueries asked = ask(run);
    const decode::Classes classes = classes_in(run);
    if (ranked_classes > 0) asked.target_scores = decode::score_targets(asked, classes, run.stream);
    return count_scores(asked, decode::score_classes(asked, 0, classes, run.stream), state);
  }
  const std::vector<double> weights = row_weights(run.batch, /*is_training=*/false);
  std::vector<double> terms = run.read(loss);
  std::ranges::transform(terms, weights, terms.begin(), std::multiplies());
  state.add("loss", terms);
  state.add("loss terms", weights);
  if (!fits_temperature) return;
  const std::vector<double> all = run.read(logits);
  const Index width = logits.type().width;
  for (Index row = 0; row < std::ssize(weights); ++row) {
    if (weights[row] == 0) continue;
    slopes_of(std::span(all).subspan(row * width, width), targets_of(run.batch, row))
        .count(state, weights[row]);
  }
}

TemperatureSlopes Head::slopes_of(std::span<const double> row,
                                  std::span<const Index> targets) const {
  double sum = 0;
  double known = 0;
  for (const Index id : targets) {
    if (id >= std::ssize(row)) continue;
    sum += row[id];
    known += 1;
  }
  TemperatureSlopes slopes;
  slopes.add(row, sum / known);
  return slopes;
}

double Head::mean_loss(const MetricState& state) { return state.ratio("loss", "loss terms"); }

Metrics Head::metrics(const MetricState& state) const {
  Metrics all{{"examples", examples(state)}, {"loss", mean_loss(state)}};
  std::ranges::move(own_metrics(state), std::back_inserter(all));
  if (fits_temperature) all.emplace_back("temperature", best_temperature(state));
  return all;
}

std::vector<std::vector<double>> Head::losses(const HeadRun& run) const {
  if (!queries) return by_example(run.batch, run.read(loss));
  return by_example(
      run.batch, decode::score_classes(ask(run), 0, classes_in(run), run.stream).cross_entropies());
}

decode::ClassQueries Head::ask(const HeadRun& run) const {
  const std::vector<Index>& targets = run.batch.fields[field].ids;
  return {.features = run.read(queries),
          .targets = targets,
          .excluded_ends = std::vector<Index>(targets.size())};
}

decode::Classes Head::classes_in(const HeadRun& run) const {
  const ConstView rows = item_vectors ? run.item_vectors : run.parameter(weight);
  return {rows, run.parameter(bias), RowRange::all(rows.rows)};
}

void Head::count_scores(const decode::ClassQueries& asked, const decode::ClassScores& scores,
                        MetricState& state) const {
  state.add("loss", scores.cross_entropies());
  state.add("loss terms", static_cast<double>(asked.size()));
}

std::vector<std::string> Head::labels(const data::Encoding& encoding) const {
  return encoding.vocabulary(field).tokens();
}

std::vector<std::string> Head::right_answers(const data::Dataset& dataset, Index example) const {
  std::vector<std::string> right;
  for (const Index id : dataset.ids_of(field, example)) {
    right.push_back(dataset.label(field, id));
  }
  return right;
}

bool Head::is_right(std::span<const Choice> choices, std::span<const std::string> right) const {
  return !choices.empty() && std::ranges::count(right, choices.front().text) > 0;
}

data::Warnings Head::check_training_set(const data::Dataset& /*dataset*/) const { return {}; }

data::Warnings Head::check_scored_set(const data::Dataset& dataset, std::string_view called,
                                      const DecodeOptions& /*decode*/) const {
  constexpr std::size_t kMostShown = 3;
  const std::vector<std::string>& unseen = dataset.unseen_labels(field).tokens();
  if (unseen.empty()) return {};
  std::vector<std::string> shown(std::min(unseen.size(), kMostShown));
  std::ranges::transform(std::span(unseen).first(shown.size()), shown.begin(), excerpt);
  return {fmt::format("{} has {} label{} that the model lacks and never predicts: {}{}", called,
                      unseen.size(), unseen.size() == 1 ? "" : "s", fmt::join(shown, ", "),
                      unseen.size() > kMostShown ? ", ..." : "")};
}

}  // namespace troupe
