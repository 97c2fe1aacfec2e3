#include "core/nn/state_cell.h"

#include "core/nn/cell_rules.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"

namespace troupe::nn {
namespace {

class Tracer final : public Step {
 public:
  /// `like` is any of the step inputs.
  Tracer(Value like, bool reversed)
      : graph_(like.graph()),
        sequences_(like.type().layout),
        owners_(check_sequences(graph_, like.type())),
        scan_(graph_, sequences_, reversed) {}

  Unrolled trace(const StateCell& cell, const NamedValues& step_inputs) {
    for (const auto& [name, value] : step_inputs) {
      if (value.type().layout != sequences_) {
        throw InputError("the step input '{}' is {}, which is not aligned with '{}'", name,
                         graph_.describe(value.type()), step_inputs.begin()->first);
      }
      inputs_[name] = scan_.step_input(value);
    }
    for (const StateCell::State& state : cell.states) {
      add_cell_value(before_, state.name, open(state), "state");
    }
    current_ = before_;

    cell.step(*this);
    for (const auto& [name, state] : before_) {
      scan_.set(state, current_.at(name));
      result_.last[name] = scan_.last(state);
    }
    return result_;
  }

  [[nodiscard]] Value input(const std::string& name) const override {
    return cell_value(inputs_, name, "input");
  }

  [[nodiscard]] Value outer(Value value) const override {
    return value.type().layout == owners_ ? scan_.step_input(ops::expand(value, sequences_))
                                          : value;
  }

  [[nodiscard]] Value state(const std::string& name) const override {
    return cell_value(current_, name, "state");
  }

  void set(const std::string& name, Value next) override {
    set_cell_state(
        current_, name, next, [](Value value) { return value.type(); },
        [&](Type type) { return graph_.describe(type); });
  }

  void output(const std::string& name, Value value) override {
    if (graph_.layout(value.type().layout).unpacked != sequences_) {
      throw InputError("the output '{}' is {}, which is not a value of the step", name,
                       graph_.describe(value.type()));
    }
    add_cell_value(result_.outputs, name, scan_.output(value), "output");
  }

 private:
  Value open(const StateCell::State& state) {
    if (state.start && state.start.type().layout != owners_) {
      throw InputError("the state '{}' needs one row for each sequence to start from, got {}",
                       state.name, graph_.describe(state.start.type()));
    }
    if (state.start) return scan_.state(state.start);
    if (state.width < 1) throw InputError("the state '{}' needs a start or a width", state.name);
    if (state.fill == 0) return scan_.state(state.width, state.dtype);
    return scan_.state(ops::constant(
        graph_, {.dtype = state.dtype, .layout = owners_, .width = state.width}, state.fill));
  }

  Graph& graph_;
  LayoutId sequences_;
  LayoutId owners_;
  ops::Scan scan_;
  NamedValues inputs_;
  NamedValues before_;
  NamedValues current_;
  Unrolled result_;
};

}  // namespace

Unrolled unroll(const StateCell& cell, const NamedValues& step_inputs, bool reversed) {
  return Tracer(first_step_input(step_inputs), reversed).trace(cell, step_inputs);
}

}  // namespace troupe::nn
