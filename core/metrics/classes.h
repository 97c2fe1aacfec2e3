#pragma once

// Precision, recall and F1, for each class and over all.

#include <map>

#include "core/metrics/metric_state.h"

namespace troupe {

/// Compares two sets of labels, such as those of one example.
void count_labels(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth);
/// Notes that a class was predicted, or true, or both.
void count_class(MetricState& state, std::string_view label, bool is_predicted, bool is_true);

/// Where one label is predicted and one is true.
void count_confusion(MetricState& state, std::string_view predicted, std::string_view truth);
/// The rows are the true labels, and the columns the predicted ones.
const MetricState::Table& confusion_matrix(const MetricState& state);

/// A ratio of no cases is 0.
struct ClassCounts {
  [[nodiscard]] double precision() const;
  [[nodiscard]] double recall() const;
  [[nodiscard]] double f1() const;

  Index right = 0;
  Index predicted = 0;
  Index support = 0;  ///< How often it is true.
};

/// The classes that were predicted or true at least once.
std::map<std::string, ClassCounts> class_table(const MetricState& state);
/// The F1 of all their counts together.
double micro_f1(const MetricState& state);
/// The mean of their F1s.
double macro_f1(const MetricState& state);

}  // namespace troupe
