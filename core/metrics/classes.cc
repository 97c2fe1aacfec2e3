#include "core/metrics/classes.h"

#include <algorithm>

namespace troupe {
namespace {

double share(Index part, Index whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

void count_labels(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth) {
  const auto has = [](std::span<const std::string_view> labels, std::string_view label) {
    return std::ranges::find(labels, label) != labels.end();
  };
  for (const std::string_view label : predicted) count_class(state, label, true, has(truth, label));
  for (std::size_t at = 0; at < truth.size(); ++at) {
    if (has(predicted, truth[at]) || has(truth.first(at), truth[at])) continue;
    count_class(state, truth[at], false, true);
  }
}

void count_class(MetricState& state, std::string_view label, bool is_predicted, bool is_true) {
  const char* const fault = is_predicted ? "spurious" : "missed";
  state.count("classes", std::string(label), is_predicted && is_true ? "right" : fault);
}

void count_confusion(MetricState& state, std::string_view predicted, std::string_view truth) {
  state.count("confusion", std::string(truth), std::string(predicted));
}

const MetricState::Table& confusion_matrix(const MetricState& state) {
  return state.table("confusion");
}

double ClassCounts::precision() const { return share(right, predicted); }
double ClassCounts::recall() const { return share(right, support); }
double ClassCounts::f1() const { return share(2 * right, predicted + support); }

std::map<std::string, ClassCounts> class_table(const MetricState& state) {
  std::map<std::string, ClassCounts> table;
  for (const auto& [cell, count] : state.table("classes")) {
    const auto& [label, outcome] = cell;
    ClassCounts& counts = table[label];
    if (outcome == "right") counts.right += count;
    if (outcome != "missed") counts.predicted += count;
    if (outcome != "spurious") counts.support += count;
  }
  return table;
}

double micro_f1(const MetricState& state) {
  ClassCounts all;
  for (const auto& [label, own] : class_table(state)) {
    all = {all.right + own.right, all.predicted + own.predicted, all.support + own.support};
  }
  return all.f1();
}

double macro_f1(const MetricState& state) {
  const std::map<std::string, ClassCounts> table = class_table(state);
  double sum = 0;
  for (const auto& [label, own] : table) sum += own.f1();
  return table.empty() ? 0 : sum / static_cast<double>(table.size());
}

}  // namespace troupe
