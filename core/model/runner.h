#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/decode/class_scores.h"
#include "core/decode/decoder.h"
#include "core/exec/executor.h"
#include "core/model/carried_states.h"
#include "core/model/micro_batch.h"
#include "core/model/model.h"

namespace troupe {

/// How much a training step has seen. All are whole numbers, so their sums are exact.
struct BatchCounts {
  double loss_terms = 0;  ///< What the sum of the losses, and its gradient, are divided by.
  double examples = 0;
  double tokens = 0;
};

/// Runs a model on one micro-batch after another, and reads the results back to the host. It keeps
/// the recurrent states of running text from one window to the next.
class Runner {
 public:
  enum class Purpose : std::uint8_t {
    kPredict,  ///< The best classes, or the sequences that the model generates.
    kScore,    ///< The losses and, except for a language model, the same.
    kTrain,    ///< The losses, and the gradients of the parameters that are not frozen.
  };

  struct Output {
    nn::Words words;
    double score = 0;
  };

  Runner(const Model& model, Purpose purpose, Stream& stream);

  /// See Executor::bind.
  void bind(int parameter, ConstView values, std::uint64_t version = 0);

  /// For the next run. See Executor::suggest_place.
  void suggest_gradient_place(int parameter, View place) {
    executor_.suggest_place(network_.gradients[parameter], place);
  }

  /// In training, calls `take_gradient` for each parameter that is not frozen, as soon as its
  /// gradient has been launched.
  void run(const MicroBatch& micro_batch, const RunOptions& options = {},
           const std::function<void(int parameter, ConstView gradient)>& take_gradient = {});
  /// See Executor::measure.
  Index measure(const MicroBatch& micro_batch);
  /// Starts the streams afresh, as after a step whose states may not be finite.
  void forget_states() { restore_states({}); }
  /// Lets the streams go on from a checkpoint.
  void restore_states(SavedStates saved);
  [[nodiscard]] const CarriedStates& states() const { return states_; }

  // The rest are about the last run, and take its micro-batch.

  /// Of a value that this purpose computes: the output's logits, or in scoring its loss.
  [[nodiscard]] ConstView result(Value value) const { return executor_.result(value); }
  /// The best class for each row of the output. The first of equal scores wins.
  [[nodiscard]] std::vector<Index> best_classes() const;
  /// For each row of a logistic output, the logit of the class 1.
  [[nodiscard]] std::vector<double> binary_scores() const;

  /// Of a network that has queries.
  [[nodiscard]] nn::ClassQueries queries(const MicroBatch& micro_batch) const;
  /// Against the output's weights, which must be bound whole.
  [[nodiscard]] nn::ClassScores score(const nn::ClassQueries& queries, Index best_count) const;

  /// For each example, its outputs, the best first. In predicting, what the example has of the
  /// generated field is a prompt. Samples depend on `first_number` plus the example's own number.
  std::vector<std::vector<Output>> generate(const MicroBatch& micro_batch,
                                            const data::Dataset& dataset, Index first_number = 0);

  /// In training: adds the losses to `loss`, which is [1, 1] float64 on the device, so that the
  /// host need not wait.
  void add_losses(const MicroBatch& micro_batch, BatchCounts& counts, View loss) const;
  /// Counts the examples and, unless scoring is by queries, their losses.
  void count_losses(const MicroBatch& micro_batch, nn::MetricState& metric_state) const;
  /// Adds how the model's answers compare with the right ones.
  void count_answers(const MicroBatch& micro_batch, const data::Dataset& dataset,
                     nn::MetricState& metric_state);

 private:
  void bind_inputs(const MicroBatch& micro_batch);
  void bind_states(const MicroBatch& micro_batch);
  [[nodiscard]] std::shared_ptr<StreamStates> room_for_states(const MicroBatch& micro_batch) const;
  void count_classes(const MicroBatch& micro_batch, const data::Dataset& dataset,
                     nn::MetricState& metric_state) const;
  /// All are trained, and only the output is scored, unless queries do that.
  [[nodiscard]] std::span<const config::Network::Head> heads() const;
  [[nodiscard]] Value loss_of(const config::Network::Head& head) const;
  [[nodiscard]] std::vector<Value> outputs() const;

  const Model& model_;
  const config::Network& network_;
  Purpose purpose_;
  Stream& stream_;
  std::unique_ptr<nn::Decoder> decoder_;  ///< If it generates.
  std::vector<int> trained_;  ///< The parameters whose gradients are the executor's first outputs.
  Executor executor_;
  std::vector<ConstView> parameters_;
  std::map<std::size_t, Tensor> numbers_;  ///< By input.
  CarriedStates states_;                   ///< By the micro-batch's slot.
  SavedStates saved_states_;               ///< For the micro-batches that have none yet.
};

}  // namespace troupe
