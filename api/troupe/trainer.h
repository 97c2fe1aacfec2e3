#pragma once

#include <troupe/graph.h>

// NOLINTBEGIN(readability-redundant-member-init): `= {}` lets a user omit a field with no warning.

namespace troupe::api {

namespace detail {
class TrainerState;
}  // namespace detail

struct Optimizer {
  enum class Rule : std::uint8_t { kSgd, kMomentum, kAdagrad, kRowAdagrad, kAdam };
  enum class DecayMode : std::uint8_t {
    kAdamW,  ///< Weights are multiplied by 1 - rate * weight_decay before the gradient's update.
    kDyNet,  ///< Weights are multiplied by 1 - weight_decay after it.
  };

  static Optimizer sgd(double rate) { return {Rule::kSgd, rate}; }
  static Optimizer momentum(double rate, double momentum = 0.9) {
    return {Rule::kMomentum, rate, momentum};
  }
  static Optimizer adagrad(double rate) { return {Rule::kAdagrad, rate}; }
  /// Keeps one moment for each row.
  static Optimizer row_adagrad(double rate) { return {Rule::kRowAdagrad, rate}; }
  static Optimizer adam(double rate = 0.001, double beta1 = 0.9, double beta2 = 0.999) {
    return {Rule::kAdam, rate, beta1, beta2};
  }

  Rule rule = Rule::kAdam;
  double rate = 0.001;
  double beta1 = 0.9;  ///< Or the momentum.
  double beta2 = 0.999;
  std::optional<double> epsilon = {};  ///< 1e-8 for Adam, and 1e-10 for Adagrad.
  double weight_decay = 0;
  DecayMode decay_mode = DecayMode::kAdamW;
};

struct TrainerOptions {
  double clip_norm = 0;  ///< Of the whole gradient; 0 is no clipping.
  /// A folder that all ranks see. If it has checkpoints, training goes on from the newest.
  std::filesystem::path checkpoints = {};
  Index checkpoint_every_steps = 0;  ///< 0 leaves it to `Trainer::checkpoint`.
  /// Gives the same bits with any workers, servers, placements and restarts. The examples must come
  /// from `next_batch`, and each must start with `Graph::begin_example`.
  bool reproducible = false;
  Index micro_batches = 8;  ///< In reproducible mode, each batch is cut into so many.
};

/// It is the same on all ranks.
struct StepResult {
  double loss = 0;  ///< The mean over the terms.
  Index terms = 0;
  double gradient_norm = 0;  ///< Before clipping.
  bool skipped = false;      ///< The loss or the gradient was not finite, so no weight changed.
};

/// Trains the parameters that a model has when it is made. All ranks make one, and call `step` and
/// `checkpoint` in the same order. Their graphs may differ in any way.
class Trainer {
 public:
  Trainer(Model& model, const Optimizer& optimizer, const TrainerOptions& options = {});
  Trainer(Trainer&&) = delete;
  ~Trainer();

  /// Those taken so far, also before a checkpoint that it went on from.
  [[nodiscard]] Index steps() const;

  /// This rank's part of the next step's batch, as numbers of examples. The whole batch follows
  /// from the seed and the step alone, and each `ceil(examples / size)` steps have every example
  /// once.
  [[nodiscard]] std::vector<Index> next_batch(Index examples, Index size,
                                              Where where = Where::current()) const;

  /// Updates the weights by the gradient of the mean loss. Each row of each loss is one term of
  /// that mean, on whichever rank. A rank with no work gives none.
  StepResult step(const std::vector<Expr>& losses, Where where = Where::current());

  /// For the steps from now on, and the same on all ranks. A checkpoint does not hold it.
  void set_rate(double rate, Where where = Where::current());

  /// Returns when the weights, the moments and the step are on the disk.
  void checkpoint();

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::TrainerState> state_;
};

}  // namespace troupe::api

// NOLINTEND(readability-redundant-member-init)
