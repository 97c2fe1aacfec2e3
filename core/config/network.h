#pragma once

#include <memory>
#include <vector>

#include "core/graph/graph.h"
#include "core/nn/metrics.h"
#include "core/optim/parameter.h"

namespace troupe::data {
struct Encoding;
}

namespace troupe::config {

struct Document;

/// A config's model as a graph, with its gradients.
struct Network {
  /// A leaf that takes a field's ids. Each use of a field has its own, because the ids of a lookup
  /// are renumbered to count in the rows pulled from its table.
  struct Input {
    int field = 0;
    Value ids;
    int table = kAbsent;  ///< The parameter that the ids are looked up in.
  };

  struct Head {
    int field = 0;  ///< The target.
    Value logits;
    Value loss;                   ///< For each row of the logits.
    bool is_multi_label = false;  ///< Each row has a sequence of targets rather than one.
  };

  Graph graph;
  ParameterRegistry parameters{graph};
  std::vector<Input> inputs;
  std::vector<Head> heads;       ///< In the config's order.
  std::vector<Value> gradients;  ///< Of the sum of all losses, for each parameter.
  nn::Task task{};

  /// The head that is scored and predicted.
  [[nodiscard]] const Head& output() const { return heads.back(); }

  /// Whether the parameter is only ever looked up, so that it can be pulled and trained by rows.
  [[nodiscard]] bool is_sparse(int parameter) const {
    return gradients[parameter].type().kind == Kind::kSparseRows;
  }
};

/// Throws InputError, naming the layer and its line, if the layers do not fit together.
std::unique_ptr<Network> build_network(const Document& document, const data::Encoding& encoding);

}  // namespace troupe::config
