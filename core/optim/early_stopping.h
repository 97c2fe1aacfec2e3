#pragma once

#include <optional>

namespace troupe {

/// Follows a dev metric from one evaluation to the next.
class EarlyStopping {
 public:
  /// What it has seen so far.
  struct Record {
    std::optional<double> best;  ///< Negated, if lower is better.
    double loss_of_best = 0;
    int since_best = 0;
  };

  /// Stops after `patience` evaluations in a row without a new best; never if it is 0.
  EarlyStopping(bool higher_is_better, int patience, Record record)
      : sign_(higher_is_better ? 1 : -1), patience_(patience), record_(record) {}

  /// Returns whether this is the best so far. The first always is. Where the metric ties or is NaN,
  /// the lower loss is better, but that alone does not put off stopping.
  bool observe(double metric, double loss);

  [[nodiscard]] bool should_stop() const {
    return patience_ > 0 && record_.since_best >= patience_;
  }
  [[nodiscard]] const Record& record() const { return record_; }

 private:
  double sign_;
  int patience_;
  Record record_;
};

}  // namespace troupe
