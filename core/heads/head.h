#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/data/batch/batch.h"
#include "core/decode/class_scores.h"
#include "core/decode/decode_options.h"
#include "core/decode/decoder.h"
#include "core/exec/executor.h"
#include "core/heads/head_site.h"
#include "core/metrics/calibration.h"
#include "core/metrics/metric_state.h"
#include "core/metrics/metrics.h"

namespace troupe {

/// A label with its probability, an item with its log-probability, or a sequence with its score.
struct Choice {
  std::string text;
  double score = 0;
};

/// The best choices, in order: for an example as a whole, or for each of its tokens.
using Answer = std::vector<std::vector<Choice>>;

/// What a head sees of a run of the graph on one micro-batch.
struct HeadRun {
  /// One of Head::values, on the host.
  [[nodiscard]] std::vector<double> read(Value value) const;

  const data::Dataset& dataset;
  const data::Batch& batch;
  const DecodeOptions& decode;
  const Executor& executor;
  Stream& stream;
  std::function<ConstView(Value)> parameter;  ///< As it is bound. Null gives an empty view.
  decode::Decoder* decoder = nullptr;         ///< Of the output's step.
  bool is_scoring = false;                    ///< Or else the targets are placeholders or prompts.
  Index first_number = 0;  ///< Random samples depend on this plus the example's own number.
  ConstView item_vectors;  ///< Of the whole catalog, if the output has an item tower.
  /// If given, for each example the only items that it is to be answered with, by rising id.
  std::span<const std::vector<Index>* const> candidates;
};

/// What a model is trained for: a layer that owns a loss, a way to answer, and metrics.
///
/// A kind of head derives from this, and fills in the graph's values as it is built. The member
/// functions then work on the host, on what a run computed. See head_kinds.h.
class Head {
 public:
  /// What the choices of an answer are.
  enum class Form : std::uint8_t { kLabels, kNumbers, kItems, kSequences };

  /// The sum in a head's state that whoever runs it adds the number of examples to.
  static constexpr std::string_view kExamples = "examples";

  Head(std::string layer, int target) : name(std::move(layer)), field(target) {}
  Head(Head&&) = delete;
  virtual ~Head() = default;

  // Training.

  /// While it is built, for a kind that has the option `class_weights`.
  void read_class_weights(const HeadSite& site);
  /// For each row of the loss, 1, or 0 if it has no target that the model knows and so no loss.
  [[nodiscard]] virtual std::vector<double> counted_rows(const data::Batch& batch) const;
  /// The same, times the weight of the row's example and, in training, that of its class.
  [[nodiscard]] std::vector<double> row_weights(const data::Batch& batch, bool is_training) const;
  /// What the item tower is given in training: the negatives, and then each target of the batch.
  [[nodiscard]] std::vector<Index> tower_items(const data::Batch& batch,
                                               const Negatives& negatives) const;

  [[nodiscard]] bool is_weighted() const {
    return loss_weight || example_weights || !class_weights_.empty();
  }

  // Scoring.

  /// Adds a run to the state.
  virtual void score(const HeadRun& run, MetricState& state) const = 0;
  /// All of them, for any state, an empty one too.
  [[nodiscard]] Metrics metrics(const MetricState& state) const;
  /// For each example, the loss of each of its targets that counts.
  [[nodiscard]] virtual std::vector<std::vector<double>> losses(const HeadRun& run) const;

  /// If there are `queries`: what to score against the rows of `weight`. Where those lie on other
  /// ranks, the caller does so there in place of `score`, and hands the result to `count_scores`.
  [[nodiscard]] virtual decode::ClassQueries ask(const HeadRun& run) const;
  virtual void count_scores(const decode::ClassQueries& asked, const decode::ClassScores& scores,
                            MetricState& state) const;

  // Answering.

  /// For each example, with at most `top_k` choices in a row, or as many as the head sees fit.
  [[nodiscard]] virtual std::vector<Answer> predict(const HeadRun& run,
                                                    std::optional<Index> top_k) const = 0;
  /// Prepares for `predict` to be asked for so many. Throws InputError if it cannot give them.
  virtual void allow_top_k(Index /*top_k*/, DecodeOptions& /*decode*/) const {}
  /// What each column of the logits stands for.
  [[nodiscard]] virtual std::vector<std::string> labels(const data::Encoding& encoding) const;
  /// An example's targets, as `predict` spells them. None if another example stands for this one.
  [[nodiscard]] virtual std::vector<std::string> right_answers(const data::Dataset& dataset,
                                                               Index example) const;
  /// Whether the choices of one row are a right answer.
  [[nodiscard]] virtual bool is_right(std::span<const Choice> choices,
                                      std::span<const std::string> right) const;

  /// What looks amiss in the targets of a data set, which messages call `called`.
  [[nodiscard]] virtual data::Warnings check_training_set(const data::Dataset& dataset) const;
  [[nodiscard]] virtual data::Warnings check_scored_set(const data::Dataset& dataset,
                                                        std::string_view called,
                                                        const DecodeOptions& decode) const;

  /// What a run must compute for `predict`, or in scoring for `score` and `losses`.
  [[nodiscard]] std::vector<Value> values(bool is_scoring) const;
  /// Whether an answer has a row for each token of an example, rather than one.
  [[nodiscard]] bool answers_each_token() const { return !step && !queries && has_token_rows(); }

  std::string name;  ///< Of its layer.
  int field;         ///< The target.
  Form form = Form::kLabels;
  std::optional<double> loss_weight;   ///< The option `weight`.
  std::optional<int> example_weights;  ///< A field with a number for each example or each row.

  Value weight;  ///< With the bias, it has a row for each id of the target. Either may be null.
  Value bias;
  Value logits;
  Value transitions;    ///< Of a CRF, whose answers need them beside the logits.
  Value loss;           ///< For each row of the logits, or each example if it transcribes.
  Value training_loss;  ///< The same, or an estimate of it, times any weights.

  /// Set in a sampled softmax. `whole` is the step's global batch, if it `draws_from_batch`.
  std::function<Negatives(const data::Dataset& train_set, const data::Batch& whole,
                          RandomKey noise)>
      draw_negatives;
  bool draws_from_batch = false;
  /// The item tower's output. It takes the place of `weight`, and the logits are only the queries.
  Value item_vectors;
  /// The loss of other logits. A head that sets this can be calibrated.
  std::function<Value(Value)> loss_of;
  bool fits_temperature = false;  ///< It then has the metric `temperature`.

  /// Its logits have a row for each frame, but its target and its answer are whole sequences.
  bool transcribes = false;

  std::optional<StepFunction> step;  ///< Of an output that generates.
  /// Set for an output that is scored by decode::score_classes rather than within the graph: what
  /// the logits are a linear function of, at the positions that count.
  Value queries;
  /// If not 0, scoring ranks each target, and one among so many of the best is a right answer.
  Index ranked_classes = 0;
  bool is_scored_by_loss = false;  ///< Scoring needs no answers, and cannot give them.

 protected:
  /// Those after `examples` and `loss`, the main one first.
  [[nodiscard]] virtual Metrics own_metrics(const MetricState& state) const = 0;
  [[nodiscard]] virtual double examples(const MetricState& state) const {
    return state.sum(kExamples);
  }

  /// For one row that counts. By default its logits are those of a softmax.
  [[nodiscard]] virtual TemperatureSlopes slopes_of(std::span<const double> row,
                                                    std::span<const Index> targets) const;

  /// Adds `loss` to the state, or if there are queries, their scores.
  void score_loss(const HeadRun& run, MetricState& state) const;
  [[nodiscard]] static double mean_loss(const MetricState& state);
  /// The item vectors, or else `weight`, which must be bound whole.
  [[nodiscard]] decode::Classes classes_in(const HeadRun& run) const;

  /// Whether the target has a list for each row of the logits, rather than one id.
  [[nodiscard]] bool has_lists(const data::Batch& batch) const;
  [[nodiscard]] std::span<const Index> targets_of(const data::Batch& batch, Index row) const;
  [[nodiscard]] Index row_count(const data::Batch& batch) const;

  /// Deals the rows of the logits, or of the queries, to their examples.
  template <class Row>
  [[nodiscard]] std::vector<std::vector<Row>> by_example(const data::Batch& batch,
                                                         std::vector<Row> rows) const {
    std::vector<std::vector<Row>> all(batch.example_count);
    const bool is_per_token = has_token_rows() && ranked_classes == 0;
    const Layout& targets = *batch.fields[field].layout;
    for (Index row = 0; row < std::ssize(rows); ++row) {
      all[is_per_token ? targets.owners()[row] : row].push_back(std::move(rows[row]));
    }
    return all;
  }

 private:
  [[nodiscard]] bool has_token_rows() const {
    return !transcribes && logits.graph().layout(logits.type().layout).depth > 0;
  }

  std::vector<double> class_weights_;  ///< By id, or empty.
};

}  // namespace troupe
