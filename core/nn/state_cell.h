#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace troupe::nn {

using NamedValues = std::map<std::string, Value>;

/// What a cell's step function works with. It is traced once, and its values stand for every time
/// step. A name that does not exist is an InputError.
class Step {
 public:
  virtual ~Step() = default;

  /// The current row of a step input.
  [[nodiscard]] virtual Value input(const std::string& name) const = 0;
  /// A value of the graph around the cell. One with a row for each sequence is repeated at every
  /// step; any other, such as a parameter or the states that attention reads, stays whole.
  [[nodiscard]] virtual Value outer(Value value) const = 0;

  /// A state: as it was before the step, or as this step last set it.
  [[nodiscard]] virtual Value state(const std::string& name) const = 0;
  /// All states are committed together at the end of the step. One that is not set stays as it was.
  virtual void set(const std::string& name, Value next) = 0;

  virtual void output(const std::string& name, Value value) = 0;
};

/// A recurrent step, written once for both training and decoding:
///
///     const StateCell cell{.states = {{.name = "h", .start = encoded}}, .step = [&](Step& step) {
///       step.set("h", activate(linear(step.state("h"), weights, step.input("x")), kTanh));
///       step.output("y", step.state("h"));
///     }};
///     const Value y = unroll(cell, {{"x", previous_words}}).outputs.at("y");
///
/// To decode, give a Decoder the `extract_step` of the scores that are computed from y.
struct StateCell {
  struct State {
    std::string name;
    Value start;  ///< A row for each sequence. Without it, the next three give a constant.
    Index width = 0;
    double fill = 0;
    DType dtype = DType::kFloat32;
  };

  std::vector<State> states;
  std::function<void(Step&)> step;
};

struct Unrolled {
  NamedValues outputs;  ///< Sequences, like the step inputs.
  NamedValues last;     ///< Each state after each sequence's last step.
};

/// The training decoder: runs the cell over its step inputs, which are aligned sequences. Only what
/// lies on a cycle through a state runs step by step.
Unrolled unroll(const StateCell& cell, const NamedValues& step_inputs, bool reversed = false);

}  // namespace troupe::nn
