#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/data/encode/dataset.h"
#include "core/export/saved_parameters.h"
#include "core/model/column_crosses.h"
#include "core/passes/extract_step.h"

namespace troupe {

/// All that the exporters know of a saved model. Its graph is as the layers wrote it, before
/// `simplify` has tuned it to Troupe's own executor.
struct ExportedModel {
  /// A leaf that takes a field's ids or numbers. A group of columns has one for each, with one
  /// leaf.
  struct Input {
    Value leaf;
    int field = 0;
    int table = kAbsent;  ///< The parameter that the ids are looked up in.
    Index first_row = 0;  ///< Of the field's own rows in it.
    const ColumnCrosses* crosses = nullptr;
  };

  struct Head {
    std::string layer;
    Value logits;  ///< For a recommender, only those after the last item.
    std::vector<std::string> labels;
    Value transitions;  ///< Of a CRF.
    /// With an item tower, the logits are only the users' vectors, and there are no labels.
    bool gives_vectors = false;
  };

  /// A recurrent state whose start is a leaf.
  struct State {
    [[nodiscard]] std::string input_name() const { return layer + "." + name; }
    [[nodiscard]] std::string output_name() const { return layer + ".last." + name; }

    std::string layer;
    std::string name;
    Value before;
    Value after;
    double fill = 0;
  };

  /// A layer's parameter whose rows are named by a field's tokens.
  struct Table {
    std::string layer;
    int parameter = 0;
    int field = 0;
    bool is_embedding = false;
  };

  std::shared_ptr<const void> owner;  ///< Of the graph, and of what the references refer to.
  const data::Encoding& encoding;
  const ParameterRegistry& parameters;
  std::unique_ptr<const SavedParameters> saved;
  std::string config;
  std::map<std::string, Value> layers;  ///< By names such as "states" and "states.last".
  std::vector<Input> inputs;
  std::vector<Head> heads;  ///< The model's output is the last.
  /// The fields and `states` of the last head, in the order of input_order.h. It may lack some.
  std::vector<std::string> first_inputs;
  std::vector<State> states;  ///< In the order in which they are outputs.
  std::vector<Table> tables;
  std::optional<StepFunction> step;  ///< If the model's answers come from a search.
  bool is_language_model = false;    ///< It has a step, and no source.
};

/// With `has_states`, every state that runs along the generated field is one of its `states`.
ExportedModel load_for_export(const Path& folder, bool has_states = false);

}  // namespace troupe
