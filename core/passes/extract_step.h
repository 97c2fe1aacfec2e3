#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace troupe {

/// What a graph over whole sequences does at one position, for any number of hypotheses at once.
/// It lies in the same graph and reads the same parameters.
struct StepFunction {
  /// A leaf of the step, and the value of the whole graph that it stands for.
  struct Link {
    Value whole;
    Value leaf;
  };

  struct State {
    Value start;   ///< In the whole graph, with a row for each sequence. Null stands for zeros.
    Value before;  ///< A leaf of the step, in which `parents` looks up.
    Value after;
  };

  /// A value whose earlier positions are read, as the keys and values of causal attention are.
  struct Cache {
    Value past;  ///< A leaf of the step, with the rows of `now` from all earlier steps.
    Value now;
  };

  LayoutId hypotheses = LayoutId::kNone;  ///< Some rows for each sequence.
  /// For each hypothesis, the row of the states that it goes on from. Siblings have the same, so
  /// `simplify` lets them share the states' products.
  Value parents;
  std::vector<Link> inputs;   ///< The leaves that have a row for each position.
  std::vector<Link> statics;  ///< Values that are the same at every position.
  std::vector<State> states;
  std::vector<Cache> caches;
  Value ancestors;  ///< If there are caches: for each hypothesis, its rows in them, oldest first.
  Value positions;  ///< If the model reads them: for each hypothesis, the number of earlier steps.
  Index most_positions = 0;  ///< If not 0, the model has learned no more.
  Value output;

  /// The output, and all that the next step needs of this one.
  [[nodiscard]] std::vector<Value> results() const;
  /// The values of the whole graph that are needed before the first step.
  [[nodiscard]] std::vector<Value> preamble() const;
};

/// Extends the graph with the step that gives one row of `output`, a value over sequences. Each op
/// on the way from the positions' leaves to `output` is applied again to the hypotheses, each carry
/// becomes a state, and what causal attention or convolution reads becomes a cache. So whatever was
/// trained with teacher forcing can be decoded.
///
/// Throws InputError if a row of `output` depends on later positions.
StepFunction extract_step(Value output);

}  // namespace troupe
