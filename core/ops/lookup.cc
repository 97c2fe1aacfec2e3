#include "core/ops/lookup.h"

#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"
#include "core/tensor/ids.h"

namespace troupe::ops {
namespace {

Type gradient_type(Value table) { return table.graph().gradient_type(table.id()); }

/// Whether it looks up ids that are given from outside, a sequence at a time.
bool looks_up_sequences(Value x) {
  const Graph& graph = x.graph();
  return graph.layout(x.type().layout).origin == LayoutInfo::Origin::kNested &&
         graph.op_of<Lookup>(x) != nullptr && x.inputs().back().inputs().empty() &&
         x.inputs().back().type().width == 1;
}

/// A matrix without gaps between its rows, with a row for each `width` of its elements.
template <class Byte>
BasicView<Byte> in_rows_of(Index width, BasicView<Byte> view) {
  if (view.cols == width) return view;
  return {view.data, view.dtype, view.rows * view.cols / width, width, width};
}

}  // namespace

std::vector<Type> LookupGradient::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return in[1].width == 1 ? std::vector{type} : std::vector{type, in[0]};
}

void LookupGradient::run(const OpCall& call) const {
  const View out = call.out[0].view;
  check_range(call.in[1].ids, out.rows);
  ConstView terms = call.in[0].view;
  if (terms.cols != out.cols && terms.stride != terms.cols) {
    call.stream.launch(kernels::copy(std::exchange(terms, call.out[1].view), call.out[1].view));
  }
  call.stream.launch(kernels::ScatterAddRows{.source = in_rows_of(out.cols, terms),
                                             .rows = call.in[1].ids,
                                             .out = out,
                                             .overwrites = true});
}

std::vector<Type> Lookup::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(1));
  check_ids(graph, is_real(in[1].dtype) ? in[1] : in[1].with_width(1));
  return {in[0].with_layout(in[1].layout).with_width(in[0].width * in[1].width)};
}

std::vector<Value> Lookup::differentiate(const GradientCall& call) const {
  return {apply<LookupGradient>({call.d_out[0], call.in[1]}, gradient_type(call.in[0]))};
}

void Lookup::run(const OpCall& call) const {
  check_range(call.in[1].ids, call.in[0].view.rows);
  call.stream.launch(
      kernels::GatherRows{.source = call.in[0].view,
                          .rows = call.stream.stage(call.in[1].ids),
                          .out = in_rows_of(call.in[0].view.cols, call.out[0].view)});
}

std::vector<Type> PooledLookupGradient::infer(const Graph& /*graph*/,
                                              std::span<const Type> /*in*/) const {
  return {type};
}

void PooledLookupGradient::run(const OpCall& call) const {
  const View out = call.out[0].view;
  const Operand& ids = call.in[1];
  check_range(ids.ids, out.rows);
  call.stream.launch(
      kernels::PooledLookupGradient{call.in[0].view, kind, ids.ids, ids.layout->offsets(), out});
}

std::vector<Type> PooledLookup::infer(const Graph& graph, std::span<const Type> in) const {
  return {in[0].with_layout(check_sequences(graph, in[1]))};
}

std::vector<Value> PooledLookup::differentiate(const GradientCall& call) const {
  return {
      apply<PooledLookupGradient>({call.d_out[0], call.in[1]}, kind, gradient_type(call.in[0]))};
}

void PooledLookup::run(const OpCall& call) const {
  const ConstView table = call.in[0].view;
  const Operand& ids = call.in[1];
  check_range(ids.ids, table.rows);
  const kernels::Bags bags{kind, std::ssize(ids.ids), call.stream.stage(ids.ids),
                           call.stream.stage(ids.layout->offsets())};
  call.stream.launch(kernels::PooledLookup{table, bags, call.out[0].view});
}

std::vector<Type> Distinct::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[0].with_layout(places_layout), in[0].with_layout(distinct_layout)};
}

void Distinct::make_ids(std::span<const Index> ids, const Layout& layout,
                        std::span<std::vector<Index>> out) const {
  std::vector<Index>& places = out[0];
  places.resize(ids.size());
  for (std::size_t row = 0; row < ids.size(); ++row) {
    places[row] = ids[layout.is_packed() ? layout.packing().source_rows[row] : row];
  }
  DistinctIds<Index> distinct;
  distinct.add(places, places);
  out[1] = distinct.ids();
}

Value lookup(Value table, Value ids) { return apply<Lookup>({table, ids}); }

Value fuse_lookup_and_pool(Value x, PoolKind kind) {
  Graph& graph = x.graph();
  const bool fuses = (kind == PoolKind::kSum || kind == PoolKind::kMean) && looks_up_sequences(x);
  return fuses ? graph.add(make_op<PooledLookup>(kind), x.inputs()).front() : Value();
}

std::optional<DistinctRows> distinct_rows_of(Value x) {
  Graph& graph = x.graph();
  const Value in_order = before_packing(x);
  if (!looks_up_sequences(in_order)) return std::nullopt;
  const std::vector<Value> inputs = in_order.inputs();
  const auto op = make_op<Distinct>(x.type().layout, graph.derived_layout("distinct ids"));
  const std::vector<Value> ids = graph.add(op, std::span(inputs).last(1));
  return DistinctRows{.rows = lookup(inputs[0], ids[1]), .places = ids[0]};
}

}  // namespace troupe::ops
