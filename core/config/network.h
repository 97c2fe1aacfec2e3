#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "core/metrics/metrics.h"
#include "core/ops/ops.h"
#include "core/optim/parameter.h"
#include "core/passes/extract_step.h"

namespace troupe::data {
struct Encoding;
}

namespace troupe::config {

struct Document;

/// A config's model as a graph, with its gradients.
struct Network {
  enum class Reading : std::uint8_t {
    kIds,
    kPrevious,  ///< At each position of a generated field, the id before.
    kZeros,     ///< A zero for each id.
    kSamples,   ///< Classes drawn for a sampled softmax.
    kNumbers,   ///< The field's numbers rather than ids.
  };

  /// A leaf that takes a field's ids. Each use of a field has its own, because the ids of a lookup
  /// are renumbered to count in the rows pulled from its table.
  struct Input {
    int field = 0;
    Reading reading{};
    Value leaf;
    int table = kAbsent;           ///< The parameter that the ids are looked up in.
    bool is_for_training = false;  ///< Scoring and predicting do not read it.
  };

  struct Head {
    int field = 0;   ///< The target.
    Value features;  ///< What the logits are a linear function of.
    Value weight;
    Value bias;  ///< It may be null.
    Value logits;
    Value loss;                   ///< For each row of the logits.
    Value training_loss;          ///< The same, or an estimate of it.
    bool is_multi_label = false;  ///< Each row has a sequence of targets rather than one.
    std::optional<ops::SamplingLaw> sampling;  ///< Of a sampled softmax.
  };

  /// A recurrent state that goes on from one window of running text to the next.
  struct CarriedState {
    Value before;  ///< A leaf, so no gradient goes back through it.
    Value after;
    double fill = 0;  ///< At the start of a stream.
  };

  Graph graph;
  ParameterRegistry parameters{graph};
  std::vector<Input> inputs;
  std::vector<Head> heads;       ///< In the config's order.
  std::vector<Value> gradients;  ///< Of the sum of all losses, for each parameter.
  std::vector<CarriedState> carried;
  std::optional<StepFunction> step;  ///< Of the output, in a model that generates.
  nn::Task task{};
  /// Set if the output is scored by nn::score_classes rather than within the graph: the features of
  /// the positions that count.
  Value queries;
  std::vector<std::pair<std::string, Type>> layer_types;  ///< In the config's order.

  /// For each parameter, whether scoring reads rows of it that nobody knows before it runs.
  std::vector<bool> is_searched;

  /// The head that is scored and predicted.
  [[nodiscard]] const Head& output() const { return heads.back(); }

  /// With `queries`: whether the classes are the rows of a sparse table, and how many are ranked.
  [[nodiscard]] bool has_sparse_output() const {
    return is_sparse(parameters.index_of(output().weight));
  }
  [[nodiscard]] Index ranked_classes() const {
    return task == nn::Task::kRanking ? nn::MetricState::kRankedItems : 0;
  }

  /// Whether the parameter is only ever looked up, so that it can be pulled and trained by rows.
  [[nodiscard]] bool is_sparse(int parameter) const {
    return gradients[parameter].type().kind == Kind::kSparseRows;
  }
};

/// Throws InputError, naming the layer and its line, if the layers do not fit together.
std::unique_ptr<Network> build_network(const Document& document, const data::Encoding& encoding);

}  // namespace troupe::config
