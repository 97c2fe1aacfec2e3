#include <troupe/structured.h>
#include <troupe/transformer.h>

#include "python/bindings/casters.h"

namespace troupe::python {
namespace {

using api::Expr;
using api::Operand;
using Exprs = std::vector<Expr>;

Expr formula_of(std::string_view text, const nb::kwargs& values) {
  std::vector<api::NamedOperand> named;
  for (const auto [name, value] : values) {
    const auto key = nb::cast<std::string_view>(name);
    if (!nb::isinstance<Expr>(value) && !nb::isinstance<api::Parameter>(value)) {
      throw InputError("the formula's value '{}' should be an Expr or a Parameter", key);
    }
    named.push_back({key, nb::cast<Operand>(value)});
  }
  return api::formula(text, named);
}

void def_elementwise(nb::module_& module) {
  module.def("sigmoid", api::sigmoid, "1 / (1 + exp(-x))")
      .def("tanh", api::tanh, "The hyperbolic tangent.")
      .def("relu", api::relu, "max(x, 0)")
      .def("exp", api::exp, "e to the power of x.")
      .def("log", api::log, "The natural logarithm.")
      .def("sqrt", api::sqrt, "The square root.")
      .def("gelu", api::gelu, "x times the normal distribution function of x.")
      .def("silu", api::silu, "x * sigmoid(x)")
      .def("softplus", api::softplus, "log(1 + exp(x))")
      .def("minimum", nb::overload_cast<const Operand&, const Operand&>(api::min),
           "The lower of each two elements.")
      .def("minimum", nb::overload_cast<const Operand&, double>(api::min))
      .def("maximum", nb::overload_cast<const Operand&, const Operand&>(api::max),
           "The higher of each two elements.")
      .def("maximum", nb::overload_cast<const Operand&, double>(api::max))
      .def("dropout", api::dropout, "x"_a, "rate"_a,
           "In a trainer's graph, zeroes a share `rate` of x and scales the rest up.")
      .def("formula", formula_of, "text"_a, "values"_a,
           nb::sig("def formula(text: str, /, **values: Expr | Parameter) -> Expr"),
           "Any element-wise math as one node, as in formula('f * gelu(x)', f=gate, x=x).");
}

void def_rowwise(nb::module_& module) {
  module
      .def("linear", nb::overload_cast<const Operand&, const Operand&, const Operand&>(api::linear),
           "x"_a, "weights"_a, "bias"_a, "x @ weights.T + bias, with weights [out, in].")
      .def("linear", nb::overload_cast<const Operand&, const Operand&>(api::linear), "x"_a,
           "weights"_a)
      .def("dot", api::dot, "One column: the dot product of each two rows.")
      .def("cosine", api::cosine, "One column: the cosine of the angle between each two rows.")
      .def("normalize", api::normalize, "x"_a, "epsilon"_a = 1e-5,
           "Gives each row a mean of 0 and a variance of 1.")
      .def("rms_norm", api::rms_norm, "x"_a, "weight"_a, "epsilon"_a = 1e-5,
           "Each row over the root of its mean square, times the one row of `weight`.")
      .def("softmax", api::softmax, "Each row's exponentials, divided by their sum.")
      .def(
          "softmax_cross_entropy",
          [](const Operand& scores, const Ids& targets) {
            return api::softmax_cross_entropy(scores, targets.get());
          },
          "scores"_a, "targets"_a, "The loss of each row of scores, which has a target each.");
}

Exprs split_evenly(const Operand& x, Index count) {
  constexpr Index kMostParts = 1 << 16;
  if (count < 1 || count > kMostParts) {
    throw InputError("split: it makes 1 to {} parts, not {}", kMostParts, count);
  }
  Exprs parts(count);
  std::vector<Index> widths(count);
  api::detail::split_evenly(x, widths, parts);
  return parts;
}

void def_shapes(nb::module_& module) {
  module
      .def(
          "concat", [](const Exprs& parts) { return api::concat(parts, kHere); }, "Side by side.")
      .def(
          "stack", [](const Exprs& parts) { return api::stack(parts, kHere); },
          "One below another.")
      .def(
          "sum", [](const Exprs& parts) { return api::sum(parts, kHere); },
          "One row: the sum of all rows of all the parts.")
      .def(
          "split",
          [](const Operand& x, const Ids& parts) {
            return parts.many ? api::split(x, *parts.many) : split_evenly(x, parts.one);
          },
          "x"_a, "parts"_a,
          "Cuts the columns into so many equal parts, or into parts of these widths.");
}

void def_sequence_ops(nb::module_& module) {
  module
      .def(
          "pool",
          [](const Operand& x, std::string_view kind) {
            return api::pool(
                x, choose<api::Pooling>("pooling", kind, {"sum", "mean", "max", "first", "last"}));
          },
          "sequence"_a, "kind"_a,
          "All rows to one: their 'sum', 'mean', 'max', 'first' or 'last'. No rows give zeros.")
      .def("attend", api::attend, "queries"_a, "keys"_a, "values"_a,
           "For each query, the values weighted by the softmax of its dot products with the keys.")
      .def(
          "multi_head_attend",
          [](const Operand& queries, const Operand& keys, const Operand& values, Index heads,
             Index key_heads, bool causal, Index window, double dropout) {
            return api::multi_head_attend(queries, keys, values,
                                          {heads, key_heads, causal, window, dropout});
          },
          "queries"_a, "keys"_a, "values"_a, nb::kw_only(), "heads"_a = 1, "key_heads"_a = 0,
          "causal"_a = false, "window"_a = 0, "dropout"_a = 0.0,
          "Scaled dot-product attention, with the heads side by side in each row.")
      .def("add_sinusoids", api::add_sinusoids, "x"_a, "first"_a = 0,
           "x plus the sines and cosines of its rows' positions, which count from `first`.")
      .def("rotate", api::rotate, "x"_a, "heads"_a, "first"_a = 0, "base"_a = 10'000.0,
           "Rotary positions, for queries or keys with so many heads.")
      .def(
          "convolve",
          [](const Operand& x, const Operand& weights, Index dilation, Index stride, bool causal) {
            return api::convolve(x, weights, {dilation, stride, causal});
          },
          "x"_a, "weights"_a, nb::kw_only(), "dilation"_a = 1, "stride"_a = 1, "causal"_a = false,
          "A convolution over the rows, with weights [out, kernel size * in].");
}

void def_structured(nb::module_& module) {
  module
      .def(
          "crf_loss",
          [](const Operand& scores, const Operand& transitions, const Ids& tags) {
            return api::crf_loss(scores, transitions, tags.get());
          },
          "scores"_a, "transitions"_a, "tags"_a,
          "A linear-chain CRF's loss for each row. `transitions` has a row and a column for each\n"
          "tag, a last row for the start, and a last column for the end.")
      .def("crf_decode", api::crf_decode, "scores"_a, "transitions"_a, "The best path's tags.")
      .def(
          "crf_marginals",
          [](const Expr& scores, const Operand& transitions) {
            return to_matrix(api::crf_marginals({scores, kHere}, transitions), scores.width(kHere));
          },
          "scores"_a, "transitions"_a, "The probability of each tag in each row.")
      .def(
          "crf_constraints",
          [](const std::vector<std::string>& tags) {
            return to_matrix(api::crf_constraints(tags), std::ssize(tags) + 1);
          },
          "tags"_a, "What to add to the transitions to rule out illegal steps among tags as B-PER.")
      .def(
          "ctc_loss",
          [](const Operand& logits, const Ids& labels) {
            return api::ctc_loss(logits, labels.get());
          },
          "logits"_a, "labels"_a,
          "The negative log-likelihood of the labels. The logits' last column is the blank.")
      .def("ctc_decode", api::ctc_decode, "logits"_a, "beam"_a = 1, "The likeliest labels.");
}

}  // namespace

void bind_ops(nb::module_& module) {
  def_elementwise(module);
  def_rowwise(module);
  def_shapes(module);
  def_sequence_ops(module);
  def_structured(module);
}

}  // namespace troupe::python
