#include <troupe/trainer.h>

#include "api/recording.h"
#include "python/bindings/casters.h"

namespace troupe::python {
namespace {

using api::Expr;
using api::Operand;
using api::Parameter;

/// Binds an operator with an operand or a number on either side.
template <class Self>
void def_operator(nb::class_<Self>& type, const char* name, const char* reflected,
                  const auto& apply) {
  type.def(
          name, [apply](const Self& a, const Operand& b) { return apply(Operand(a, kHere), b); },
          nb::is_operator())
      .def(
          name, [apply](const Self& a, double b) { return apply(Operand(a, kHere), b); },
          nb::is_operator())
      .def(
          reflected, [apply](const Self& b, double a) { return apply(a, Operand(b, kHere)); },
          nb::is_operator());
}

template <class Self>
void def_operators(nb::class_<Self> type) {
  def_operator(type, "__add__", "__radd__", std::plus());
  def_operator(type, "__sub__", "__rsub__", std::minus());
  def_operator(type, "__mul__", "__rmul__", std::multiplies());
  def_operator(type, "__truediv__", "__rtruediv__", std::divides());
  type.def("__neg__", [](const Self& x) { return -Operand(x, kHere); })
      .def("__abs__", [](const Self& x) { return api::abs({x, kHere}); })
      .def(
          "__matmul__", [](const Self& x, const Operand& w) { return api::matmul({x, kHere}, w); },
          nb::is_operator());
  type.attr("__array_ufunc__") = nb::none();  // So that NumPy's numbers leave `2 * x` to these.
}

Expr row_at(const Expr& x, Index number) {
  const Index rows = x.rows(kHere);
  if (number < -rows || number >= rows) {
    throw nb::index_error(fmt::format("row {} is out of range for {} rows", number, rows).c_str());
  }
  return api::row({x, kHere}, number < 0 ? number + rows : number);
}

Expr rows_in(const Expr& x, const nb::slice& range) {
  const auto [first, end, step, count] = range.compute(x.rows(kHere));
  if (step != 1) throw InputError("a slice of rows has no step; stack the rows that you want");
  return api::rows({x, kHere}, first, static_cast<Index>(count));
}

void set_values(const Expr& x, const Numbers& given) {
  const Index width = x.width(kHere);
  if (given.width != width && given.width != std::ssize(given.values)) {
    throw InputError("set: the input is {} wide, and the values {}", width, given.width);
  }
  x.set(given.values, kHere);
}

nb::class_<Expr> bind_expr(nb::module_& module) {
  nb::class_<Expr> type(
      module, "Expr", nb::pooled(4096),
      "A value of a graph: a matrix, most often of one row. It has the operators\n"
      "+, -, *, / and @, and x[i] and x[i:j] are its rows.");
  type.def_prop_ro(
          "shape", [](const Expr& x) { return std::pair(x.rows(kHere), x.width(kHere)); },
          "Its rows and its width.")
      .def(
          "numpy", [](const Expr& x) { return to_matrix(x.values(kHere), x.width(kHere)); },
          "Its values. This computes all that was added to the graph since a value was last read.")
      .def(
          "item", [](const Expr& x) { return x.scalar(kHere); }, "Its only value.")
      .def("__float__", [](const Expr& x) { return x.scalar(kHere); })
      .def(
          "argmax", [](const Expr& x) { return x.argmax(kHere); },
          "For each row, the column of its highest value.")
      .def("set", set_values, "values"_a, "Gives an input new values, of the same shape.")
      .def("__bool__",
           [](const Expr&) -> bool {
             throw InputError("an expression is neither true nor false; test its item()");
           })
      .def("__getitem__", row_at)
      .def("__getitem__", rows_in)
      .def("__repr__", [](const Expr& x) {
        return fmt::format("<Expr [{}, {}]>", x.rows(kHere), x.width(kHere));
      });
  return type;
}

void def_leaves(nb::class_<OpenGraph>& graph) {
  graph
      .def(
          "parameter",
          [](OpenGraph& self, const Parameter& whole, bool constant) {
            return constant ? self.constant_parameter(whole, kHere) : self.parameter(whole, kHere);
          },
          "parameter"_a, nb::kw_only(), "constant"_a = false,
          "All of a parameter. If `constant`, no gradient goes through this use.")
      .def(
          "lookup",
          [](OpenGraph& self, const Parameter& table, const Ids& ids, bool constant) {
            return constant ? self.constant_lookup(table, ids.get(), kHere)
                            : self.lookup(table, ids.get(), kHere);
          },
          "table"_a, "ids"_a, nb::kw_only(), "constant"_a = false,
          "A row of the table for one id, or for each of several.")
      .def(
          "input",
          [](OpenGraph& self, const Numbers& given) {
            return self.input(given.values, given.width, kHere);
          },
          "values"_a, "A copy of a number, a row or a matrix.")
      .def(
          "sparse_input",
          [](OpenGraph& self, Index width, const Ids& ids, const Numbers& given, double fill) {
            return self.sparse_input(width, ids.get(), given.values, fill, kHere);
          },
          "width"_a, "ids"_a, "values"_a, "fill"_a = 0.0,
          "A row that has the values in the columns `ids`, and `fill` in the others.")
      .def(
          "zeros", [](OpenGraph& self, Index width) { return self.zeros(width, kHere); }, "width"_a,
          "A row of zeros.");
}

std::map<std::string, Matrix<double>> gradients_of(OpenGraph& graph, const Operand& loss) {
  const api::detail::ModelState& model = api::detail::Access::state(graph)->model();
  std::map<std::string, Matrix<double>> matrices;
  for (auto& [name, values] : graph.gradients(loss)) {
    const Index width = model.spec(model.registry().index_of(name)).cols();
    matrices.emplace(name, to_matrix(std::move(values), width));
  }
  return matrices;
}

std::map<std::string, double> statistics_of(const OpenGraph& graph) {
  const api::GraphStatistics all = graph.statistics();
  return {{"nodes", all.nodes},
          {"batches", all.batches},
          {"merges", all.merges},
          {"copied_merges", all.copied_merges},
          {"batching_seconds", all.batching_seconds}};
}

}  // namespace

void bind_graph(nb::module_& module) {
  def_operators(bind_expr(module));
  def_operators(nb::borrow<nb::class_<Parameter>>(nb::type<Parameter>()));

  nb::class_<OpenGraph> graph(
      module, "Graph", "The expressions of some examples. Nothing is computed until it is needed.");
  graph
      .def(
          "__init__",
          [](OpenGraph* place, const api::Trainer& trainer, bool autobatch) {
            new (place) OpenGraph(trainer, {autobatch});
          },
          "trainer"_a, nb::kw_only(), "autobatch"_a = true, "For the trainer's next step.")
      .def(
          "__init__",
          [](OpenGraph* place, const api::Model& model, bool autobatch) {
            new (place) OpenGraph(model, {autobatch});
          },
          "model"_a, nb::kw_only(), "autobatch"_a = true, "For prediction: dropout does nothing.");
  def_leaves(graph);
  graph
      .def(
          "begin_example", [](OpenGraph& self, Index number) { self.begin_example(number); },
          "number"_a,
          "Names the example whose nodes follow, so that its dropout is the same on any rank.")
      .def("gradients", gradients_of, "loss"_a,
           "By name, the gradient of the sum of the loss by each parameter, on this rank.")
      .def("statistics", statistics_of, "Its nodes, and the batches and copies that ran so far.")
      .def(
          "listing",
          [](const OpenGraph& self, bool batched, bool graphviz) {
            return self.print({batched, graphviz});
          },
          nb::kw_only(), "batched"_a = true, "graphviz"_a = false,
          "All its nodes as they would be run, as text or for Graphviz.");
}

}  // namespace troupe::python
