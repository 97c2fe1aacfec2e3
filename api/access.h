#pragma once

#include <troupe/cells.h>

#include <bit>
#include <limits>

#include "core/base/error.h"
#include "core/passes/trace.h"

namespace troupe::api::detail {

/// The way into the public classes, whose headers know nothing of the library's own.
struct Access {
  template <class Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }

  /// For a graph that is about to go. Its expressions stay good for as long as one of them lasts.
  static void leave_open(Graph& graph) { graph.state_.reset(); }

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

/// Python's calls have no line here, and get theirs later.
inline InputError at_line(Where where, std::string_view message) {
  return where.line() == 0 ? InputError("{}", message)
                           : InputError("{}:{}: {}", where.file_name(), where.line(), message);
}

/// No product of two such sizes overflows.
inline constexpr Index kLargestSize = std::numeric_limits<std::int32_t>::max() - 1;

inline void check_at_most(std::string_view what, Index size, Index most = kLargestSize) {
  if (size > most) throw InputError("{} can be at most {}, got {}", what, most, size);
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
