#include <troupe/graph.h>

#include "api/evaluation.h"
#include "api/recipes.h"
#include "core/decode/choices.h"
#include "core/graph/print.h"
#include "core/ops/ops.h"
#include "core/tensor/ids.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::blame;
using detail::Recording;

/// Calls `body` with the expression's graph and its place there.
template <class Body>
auto with_ref(const Expr& expr, Where where, const Body& body) {
  return blame(where, [&] { return body(*Recording::of(expr), Access::ref(expr)); });
}

template <class Record>
Expr record(const std::shared_ptr<Recording>& graph, Where where, const Record& add) {
  return Access::expr(graph, blame(where, add));
}

Trace::Ref look_up(Recording& graph, Trace::Ref table, const Ids& ids) {
  static const RecipePtr recipe = detail::make_recipe(
      "lookup", {Recipe::Role::kShared}, detail::Cost::kDear,
      [](detail::Inputs in, detail::Attributes) { return ops::lookup(in[0], in[1]); },
      Recipe::Data::kLookups);
  check_range(Access::ids(ids), table.rows);
  return graph.trace().add(recipe, {.operands = {&table, 1}, .ids = Access::ids(ids)});
}

}  // namespace

Index Expr::rows(Where where) const {
  return with_ref(*this, where, [](Recording& /*graph*/, Trace::Ref ref) { return ref.rows; });
}

Index Expr::width(Where where) const {
  return with_ref(*this, where,
                  [](Recording& graph, Trace::Ref ref) { return graph.trace().width(ref); });
}

std::vector<double> Expr::values(Where where) const {
  return with_ref(*this, where, [](Recording& graph, Trace::Ref ref) {
    return read_values(graph.model().stream(), graph.value(ref));
  });
}

double Expr::scalar(Where where) const {
  with_ref(*this, where, [](Recording& graph, Trace::Ref ref) {
    if (const Index width = graph.trace().width(ref); ref.rows != 1 || width != 1) {
      throw InputError("expected a single value, got [{}, {}]", ref.rows, width);
    }
  });
  return values(where).front();
}

std::vector<Index> Expr::argmax(Where where) const {
  return with_ref(*this, where, [](Recording& graph, Trace::Ref ref) {
    return decode::top_columns(graph.value(ref), 1, graph.model().stream()).columns;
  });
}

void Expr::set(const std::vector<double>& values, Where where) const {
  with_ref(*this, where, [&](Recording& graph, Trace::Ref ref) { graph.set_input(ref, values); });
}

Graph::Graph(const Model& model, const GraphOptions& options)
    : state_(std::make_shared<Recording>(Access::state(model), options, RunOptions())) {}

Graph::~Graph() {
  if (state_) state_->close();
}

Expr Graph::parameter(const Parameter& parameter, Where where) {
  return record(state_, where, [&] { return state_->leaf(parameter); });
}

Expr Graph::constant_parameter(const Parameter& parameter, Where where) {
  return record(state_, where, [&] { return state_->leaf(parameter, /*is_constant=*/true); });
}

Expr Graph::lookup(const Parameter& table, const Ids& ids, Where where) {
  return record(state_, where, [&] { return look_up(*state_, state_->leaf(table), ids); });
}

Expr Graph::constant_lookup(const Parameter& table, const Ids& ids, Where where) {
  return record(state_, where,
                [&] { return look_up(*state_, state_->leaf(table, /*is_constant=*/true), ids); });
}

Expr Graph::input(const std::vector<double>& values, Where where) {
  return input(values, std::ssize(values), where);
}

Expr Graph::input(const std::vector<double>& values, Index width, Where where) {
  return record(state_, where, [&] { return state_->input(values, width); });
}

Expr Graph::scalar_input(double value, Where where) {
  return record(state_, where, [&] { return state_->input({&value, 1}, 1); });
}

// The row is dense in any case, and as an input it merges with the others.
Expr Graph::sparse_input(Index width, const Ids& ids, const std::vector<double>& values,
                         double fill, Where where) {
  return record(state_, where, [&] {
    const std::span<const Index> columns = Access::ids(ids);
    if (columns.size() != values.size()) {
      throw InputError("a sparse input has {} ids but {} values", columns.size(), values.size());
    }
    detail::check_at_most("an input's width", width);
    ops::check_sparse_ids(columns, width);
    std::vector<double> row(std::max<Index>(width, 0), fill);
    for (std::size_t at = 0; at < columns.size(); ++at) row[columns[at]] = values[at];
    return state_->input(row, width);
  });
}

Expr Graph::zeros(Index width, Where where) {
  return record(state_, where, [&] {
    detail::check_at_most("an input's width", width);
    return state_->zeros(width);
  });
}

void Graph::begin_example(Index number) { state_->begin_example(number); }

std::map<std::string, std::vector<double>> Graph::gradients(const Operand& loss) {
  const Trace::Ref ref = blame(Access::where(loss), [&] { return state_->ref(loss); });
  const detail::ModelState& model = state_->model();
  std::map<std::string, std::vector<double>> gradients;
  for (int parameter = 0; parameter < model.size(); ++parameter) {
    const ParameterSpec& spec = model.spec(parameter);
    gradients[spec.name].resize(spec.size());
  }
  detail::Evaluation evaluation(*state_, state_->batch({&ref, 1}));
  evaluation.backpropagate({}, [&](const detail::Evaluation::Use& use, ConstView gradient) {
    const std::vector<double> seen = read_values(model.stream(), gradient);
    std::vector<double>& whole = gradients[model.spec(use.parameter).name];
    for (Index at = 0; at < gradient.rows; ++at) {
      std::copy_n(&seen[at * gradient.cols], gradient.cols,
                  &whole[(use.is_whole ? at : use.rows[at]) * gradient.cols]);
    }
  });
  return gradients;
}

std::string Graph::print(const PrintOptions& options) const {
  const std::unique_ptr<BatchedGraph> all =
      Autobatcher(state_->trace(), options.batched && state_->autobatches()).rewrite_new_nodes();
  return (options.graphviz ? to_graphviz : to_text)(all->graph, all->blocks);
}

GraphStatistics Graph::statistics() const { return state_->statistics(); }

}  // namespace troupe::api
