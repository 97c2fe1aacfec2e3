#include "core/ops/matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/ops/checks.h"
#include "core/ops/concat.h"
#include "core/ops/lookup.h"
#include "core/ops/merge.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"

namespace troupe::ops {
namespace {

/// How many rows of input 0 are skipped.
Index skipped_rows(FirstStep first_step, const OpCall& call) {
  const bool skips = first_step == FirstStep::kSkipped && call.first_row == 0;
  return skips ? call.in[0].layout->packing().rows_at(0) : 0;
}

template <class Byte>
BasicView<Byte> rows_from(Index first, BasicView<Byte> view) {
  return view.slice_rows(first, view.rows - first);
}

Value cheapest_product(Value x, Value weights, Value addend, bool transposed);

Value product(Value x, Value weights, Value addend, bool transposed,
              FirstStep first_step = FirstStep::kIncluded) {
  return addend ? apply<MatMul>({x, weights, addend}, transposed, first_step)
                : apply<MatMul>({x, weights}, transposed, first_step);
}

/// Some columns of a product's left operand.
struct Factor {
  std::vector<Value> parts;
  Index width = 0;
  std::optional<DistinctRows> distinct;  ///< If it is one lookup.
};

/// The lookups among the columns of x, and the stretches between them.
std::vector<Factor> factors_of(Value x) {
  // Spreading a product's rows costs about as much as this many multiply-adds for each element.
  constexpr Index kLeastWidth = 32;
  std::vector<Factor> factors;
  for (const Value part : parts_of(x)) {
    const Index width = part.type().width;
    const auto distinct = width < kLeastWidth ? std::nullopt : distinct_rows_of(part);
    if (distinct || factors.empty() || factors.back().distinct) {
      factors.push_back({.distinct = distinct});
    }
    factors.back().parts.push_back(part);
    factors.back().width += width;
  }
  return factors;
}

/// A lookup's rows are multiplied once for each distinct id, and so outside any loop.
Value cheapest_product(Value x, Value weights, Value addend, bool transposed) {
  const auto plain = [&](Value left, Value right) {
    return product(left, right, addend, transposed,
                   starts_from_zeros(left) ? FirstStep::kSkipped : FirstStep::kIncluded);
  };
  const Graph& graph = x.graph();
  if (graph.layout(weights.type().layout).origin != LayoutInfo::Origin::kFixed) {
    return plain(x, weights);
  }
  const std::vector<Factor> factors = factors_of(x);
  if (factors.size() == 1 && !factors.front().distinct) return plain(x, weights);

  std::vector<Index> widths(factors.size());
  std::ranges::transform(factors, widths.begin(), &Factor::width);
  std::vector<Value> blocks{weights};
  if (factors.size() > 1) {
    blocks = transposed ? split(weights, widths) : split_rows(weights, widths);
  }

  for (std::size_t at = 0; at < factors.size(); ++at) {
    const std::optional<DistinctRows>& distinct = factors[at].distinct;
    if (!distinct) continue;
    const Value bias =
        addend && is_single_row(graph, addend.type()) ? std::exchange(addend, {}) : Value();
    const Value term =
        lookup(product(distinct->rows, blocks[at], bias, transposed), distinct->places);
    addend = addend ? add(addend, term) : term;
  }
  for (std::size_t at = 0; at < factors.size(); ++at) {
    if (!factors[at].distinct) addend = plain(concat(factors[at].parts), blocks[at]);
  }
  return addend;
}

/// The rows that a term of a weight's gradient sums over, if they are known and too few to be worth
/// a product of their own.
std::optional<Index> few_rows_of(Value term) {
  constexpr Index kEnoughRows = 256;
  const Graph& graph = term.graph();
  const NodeId node = graph.producer(term.id());
  if (graph.op_of<WeightGradient>(term) == nullptr) return {};
  const LayoutInfo& layout = graph.layout(graph.type(graph.inputs(node).front()).layout);
  if (layout.origin != LayoutInfo::Origin::kFixed || layout.rows >= kEnoughRows) return {};
  return layout.rows;
}

}  // namespace

std::vector<Type> WeightGradient::infer(const Graph& /*graph*/,
                                        std::span<const Type> /*in*/) const {
  return {type};
}

void WeightGradient::run(const OpCall& call) const {
  const Index first = skipped_rows(first_step, call);
  call.stream.launch(kernels::MatMul{.a = rows_from(first, call.in[0].view),
                                     .transpose_a = true,
                                     .b = rows_from(first, call.in[1].view),
                                     .out = call.out[0].view});
}

std::vector<std::string> MatMul::describe_attributes(const Graph& graph) const {
  if (first_step == FirstStep::kIncluded) return {};
  return {OpKind::describe_attributes(graph).back()};
}

std::vector<Type> MatMul::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  const Index weight_rows = check_known_rows(graph, in[1]);
  const Index depth = transposed ? in[1].width : weight_rows;
  if (in[0].width != depth) {
    throw InputError("the weights {} take inputs {} wide, got {}", graph.describe(in[1]), depth,
                     graph.describe(in[0]));
  }
  const Type out = in[0].with_width(transposed ? weight_rows : in[1].width);
  if (in.size() == 3) {
    if (!is_single_row(graph, in[2])) check_same_rows(graph, out, in[2]);
    if (in[2].width != out.width) {
      throw InputError("cannot add {} to {}", graph.describe(in[2]), graph.describe(out));
    }
  }
  return {out};
}

std::vector<Value> MatMul::differentiate(const GradientCall& call) const {
  const Value x = call.in[0];
  const Value weights = call.in[1];
  const Value d_y = call.d_out[0];
  std::vector<Value> gradients{apply<MatMul>({d_y, weights}, !transposed, first_step),
                               transposed
                                   ? apply<WeightGradient>({d_y, x}, weights.type(), first_step)
                                   : apply<WeightGradient>({x, d_y}, weights.type(), first_step)};
  if (call.in.size() == 3) {
    gradients.push_back(call.in[2].type().layout == x.type().layout ? d_y : sum_rows(d_y));
  }
  return gradients;
}

Value MatMul::simplify(std::span<const Value> in) const {
  return cheapest_product(in[0], in[1], in.size() == 3 ? in[2] : Value(), transposed);
}

void MatMul::run(const OpCall& call) const {
  const View out = call.out[0].view;
  const ConstView weights = call.in[1].view;
  if (weights.rows != (transposed ? out.cols : call.in[0].view.cols)) {
    throw Error("{} needs the whole of a table, but has {} of its rows", name(), weights.rows);
  }
  const bool adds = call.in.size() == 3;
  const ConstView addend = adds ? call.in[2].view.broadcast(out.rows) : ConstView();
  const Index first = skipped_rows(first_step, call);
  if (first > 0) {
    const View skipped = out.slice_rows(0, first);
    call.stream.launch(adds ? kernels::copy(addend.slice_rows(0, first), skipped)
                            : kernels::fill(skipped, 0));
  }
  call.stream.launch(kernels::MatMul{.a = rows_from(first, call.in[0].view),
                                     .b = weights,
                                     .transpose_b = transposed,
                                     .addend = adds ? rows_from(first, addend) : addend,
                                     .out = rows_from(first, out),
                                     .b_version = call.in[1].version});
}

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
  terms.push_back(apply<WeightGradient>({merge_rows(factors[0], all), merge_rows(factors[1], all)},
                                        weights, FirstStep::kIncluded));
}

Value matmul(Value x, Value weights, Value addend) { return product(x, weights, addend, false); }

Value linear(Value x, Value weights, Value addend) { return product(x, weights, addend, true); }

}  // namespace troupe::ops
