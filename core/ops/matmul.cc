#include "core/ops/matmul.h"

#include <algorithm>
#include <array>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/merge.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// transpose(a) * b: a sum over all rows, so it never lies inside a loop.
class WeightGradient final : public Op {
 public:
  explicit WeightGradient(Type weights) : weights_(weights) {}

  [[nodiscard]] std::string_view name() const override { return "weight_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> /*in*/) const override {
    return {weights_};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::MatMul{
        .a = call.in[0].view, .transpose_a = true, .b = call.in[1].view, .out = call.out[0].view});
  }

 private:
  Type weights_;
};

/// Inputs: x, weights, and perhaps an addend.
class MatMul final : public Op {
 public:
  explicit MatMul(bool transposed) : transposed_(transposed) {}

  [[nodiscard]] std::string_view name() const override { return transposed_ ? "linear" : "matmul"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    const Index weight_rows = check_known_rows(graph, in[1]);
    const Index depth = transposed_ ? in[1].width : weight_rows;
    if (in[0].width != depth) {
      throw InputError("the weights {} take inputs {} wide, got {}", graph.describe(in[1]), depth,
                       graph.describe(in[0]));
    }
    const Type out = in[0].with_width(transposed_ ? weight_rows : in[1].width);
    if (in.size() == 3) {
      if (!is_single_row(graph, in[2])) check_same_rows(graph, out, in[2]);
      if (in[2].width != out.width) {
        throw InputError("cannot add {} to {}", graph.describe(in[2]), graph.describe(out));
      }
    }
    return {out};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    const Value x = call.in[0];
    const Value weights = call.in[1];
    const Value d_y = call.d_out[0];
    std::vector<Value> gradients{apply<MatMul>({d_y, weights}, !transposed_),
                                 transposed_ ? apply<WeightGradient>({d_y, x}, weights.type())
                                             : apply<WeightGradient>({x, d_y}, weights.type())};
    if (call.in.size() == 3) {
      gradients.push_back(call.in[2].type().layout == x.type().layout ? d_y : sum_rows(d_y));
    }
    return gradients;
  }

  void run(const OpCall& call) const override {
    const View out = call.out[0].view;
    const ConstView weights = call.in[1].view;
    if (weights.rows != (transposed_ ? out.cols : call.in[0].view.cols)) {
      throw Error("{} needs the whole of a table, but has {} of its rows", name(), weights.rows);
    }
    call.stream.launch(kernels::MatMul{
        .a = call.in[0].view,
        .b = weights,
        .transpose_b = transposed_,
        .addend = call.in.size() == 3 ? call.in[2].view.broadcast(out.rows) : ConstView(),
        .out = out,
        .b_version = call.in[1].version});
  }

 private:
  bool transposed_;
};

Value product(Value x, Value weights, Value addend, bool transposed) {
  return addend ? apply<MatMul>({x, weights, addend}, transposed)
                : apply<MatMul>({x, weights}, transposed);
}

/// The rows that a term of a weight's gradient sums over, if they are known and too few to be worth
/// a product of their own.
std::optional<Index> few_rows_of(Value term) {
  constexpr Index kEnoughRows = 256;
  const Graph& graph = term.graph();
  const NodeId node = graph.producer(term.id());
  if (dynamic_cast<const WeightGradient*>(graph.node(node).op.get()) == nullptr) return {};
  const LayoutInfo& layout = graph.layout(graph.type(graph.inputs(node).front()).layout);
  if (layout.origin != LayoutInfo::Origin::kFixed || layout.rows >= kEnoughRows) return {};
  return layout.rows;
}

}  // namespace

void fuse_weight_gradients(std::vector<Value>& terms) {
  const auto is_small = [](Value term) { return few_rows_of(term).has_value(); };
  if (std::ranges::count_if(terms, is_small) < 2) return;
  Graph& graph = terms.front().graph();
  const Type weights = std::ranges::find_if(terms, is_small)->type();
  std::array<std::vector<RowRun>, 2> factors;
  Index total = 0;
  for (const Value term : terms) {
    const std::optional<Index> rows = few_rows_of(term);
    if (!rows) continue;
    for (int side = 0; const ValueId factor : graph.inputs(graph.producer(term.id()))) {
      factors[side++].push_back({{graph, factor}, 0, *rows});
    }
    total += *rows;
  }
  std::erase_if(terms, is_small);
  const LayoutId all = graph.fixed_layout(total);
  terms.push_back(
      apply<WeightGradient>({merge_rows(factors[0], all), merge_rows(factors[1], all)}, weights));
}

Value matmul(Value x, Value weights, Value addend) { return product(x, weights, addend, false); }

Value linear(Value x, Value weights, Value addend) { return product(x, weights, addend, true); }

}  // namespace troupe::ops
