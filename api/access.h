#pragma once

#include <troupe/cells.h>

#include <bit>

#include "core/base/error.h"
#include "core/passes/trace.h"

namespace troupe::api::detail {

/// The way into the public classes, whose headers know nothing of the library's own.
struct Access {
  template <class Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }

  static Worker worker(std::shared_ptr<WorkerState> state) { return Worker(std::move(state)); }

  static Parameter parameter(std::shared_ptr<ModelState> model, int index) {
    Parameter handle;
    handle.model_ = std::move(model);
    handle.index_ = index;
    return handle;
  }
  static ModelState* model(const Parameter& parameter) { return parameter.model_.get(); }
  static int index(const Parameter& parameter) { return parameter.index_; }

  static Expr expr(const std::shared_ptr<Recording>& graph, Trace::Ref ref) {
    Expr handle;
    handle.graph_ = graph;
    handle.ref_ = std::bit_cast<decltype(handle.ref_)>(ref);
    return handle;
  }
  static const std::shared_ptr<Recording>& graph(const Expr& expr) { return expr.graph_; }
  static Trace::Ref ref(const Expr& expr) { return std::bit_cast<Trace::Ref>(expr.ref_); }

  static const Expr* expr_in(const Operand& operand) { return operand.expr_; }
  static const Parameter* parameter_in(const Operand& operand) { return operand.parameter_; }
  static Where where(const Operand& operand) { return operand.where_; }

  static std::span<const Index> ids(const Ids& ids) { return ids.ids_; }

  /// Runs a step, and returns its outputs.
  static NamedExprs take_step(const StateCell& cell, NamedExprs inputs, NamedExprs& states) {
    CellStep step;
    step.inputs_ = std::move(inputs);
    step.states_ = std::move(states);
    cell.step(step);
    states = std::move(step.states_);
    return std::move(step.outputs_);
  }
};

inline InputError at_line(Where where, std::string_view message) {
  // NOLINTNEXTLINE(modernize-return-braced-init-list): the constructor is explicit.
  return InputError("{}:{}: {}", where.file_name(), where.line(), message);
}

/// Calls `body`, and puts the user's file and line before the message of any InputError.
template <class Body>
decltype(auto) blame(Where where, const Body& body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw at_line(where, error.what());
  }
}

}  // namespace troupe::api::detail
