#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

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
    kPredict,  ///< What the heads answer from.
    kScore,    ///< That and their losses.
    kTrain,    ///< The losses, and the gradients of the parameters that are not frozen.
  };

  /// With `only`, a prediction computes that value in place of what the heads need.
  Runner(const Model& model, Purpose purpose, Stream& stream, Value only = {});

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
  /// The same if the last step was skipped, which only the device knows yet.
  void forget_states_if_skipped(const double* clip_factor);
  /// Lets the streams go on from a checkpoint.
  void restore_states(SavedStates saved);
  [[nodiscard]] CarriedStates states() const { return {states_.begin(), states_.end()}; }

  // The rest are about the last run, and take its micro-batch.

  /// In training: adds the losses to `loss`, which is [1, 1] float64 on the device, so that the
  /// host need not wait.
  void add_losses(const MicroBatch& micro_batch, BatchCounts& counts, View loss) const;
  /// In scoring: adds to the state of each head. If the network has a sharded output, that head's
  /// queries are appended to `put_off` in place of being scored.
  void score(const MicroBatch& micro_batch, const data::Dataset& dataset,
             std::span<MetricState> states, decode::ClassQueries& put_off) const;
  /// Of the value `only`.
  [[nodiscard]] ConstView result(Value value) const { return executor_.result(value); }

  /// For a head to answer from.
  [[nodiscard]] HeadRun results(const MicroBatch& micro_batch, const data::Dataset& dataset,
                                const DecodeOptions& decode, Index first_number = 0) const;

 private:
  void bind_inputs(const MicroBatch& micro_batch);
  void bind_states(const MicroBatch& micro_batch);
  [[nodiscard]] std::shared_ptr<StreamStates> room_for_states(const MicroBatch& micro_batch) const;
  [[nodiscard]] std::vector<Value> outputs() const;

  const Model& model_;
  const Network& network_;
  Purpose purpose_;
  Stream& stream_;
  std::unique_ptr<decode::Decoder> decoder_;  ///< If it generates.
  std::vector<int> trained_;  ///< The parameters whose gradients are the executor's first outputs.
  Executor executor_;
  std::vector<ConstView> parameters_;
  std::map<std::size_t, Tensor> numbers_;              ///< By input.
  std::vector<std::shared_ptr<StreamStates>> states_;  ///< By the micro-batch's slot.
  SavedStates saved_states_;  ///< For the micro-batches that have none yet.
};

}  // namespace troupe
