#include "core/ops/scan.h"

#include <algorithm>

#include "core/base/numbers_from.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

void gather(const OpCall& call, ConstView source, std::span<const Index> rows) {
  call.stream.launch(kernels::GatherRows{
      .source = source, .rows = call.stream.stage(rows), .out = call.out[0].view});
}

Value unpack(Value x) { return apply<Repack>({x}, x.graph().layout(x.type().layout).unpacked); }

/// The row of each sequence that the scan visits first, or last.
Value end_of_scan(Value x, bool last) {
  const bool reversed = x.graph().layout(x.type().layout).reversed;
  return pool(unpack(x), last == reversed ? PoolKind::kFirst : PoolKind::kLast);
}

}  // namespace

std::vector<Type> Repack::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  if (graph.layout(to).unpacked != in[0].layout && graph.layout(in[0].layout).unpacked != to) {
    throw InputError("the rows of {} are not those of {}", graph.describe(in[0]),
                     graph.describe(in[0].with_layout(to)));
  }
  return {in[0].with_layout(to)};
}

std::vector<Value> Repack::differentiate(const GradientCall& call) const {
  return {apply<Repack>({call.d_out[0]}, call.in[0].type().layout)};
}

void Repack::run(const OpCall& call) const {
  const Layout& from = *call.in[0].layout;
  gather(call, call.in[0].view,
         from.is_packed() ? from.packing().packed_rows : call.out[0].layout->packing().source_rows);
}

std::vector<Type> WhereEmpty::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[0]};
}

std::vector<Value> WhereEmpty::differentiate(const GradientCall& call) const {
  return {apply<WhereEmpty>({call.d_out[0], call.in[1]})};
}

void WhereEmpty::run(const OpCall& call) const {
  const Layout& packed = *call.in[1].layout;
  std::vector<Index> rows = numbers_from(0, call.out[0].view.rows);
  for (const Index started : packed.owners().first(packed.packing().rows_at(0))) {
    rows[started] = -1;
  }
  gather(call, call.in[0].view, rows);
}

std::vector<Type> Carry::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  if (in.size() == 2 && in[1].layout != graph.layout(in[0].layout).parent) {
    throw InputError("a state of {} needs a row for each sequence to start from, got {}",
                     graph.describe(in[0]), graph.describe(in[1]));
  }
  return {in[0]};
}

// The gradient by input 0 flows through the carry that `open_carry_gradient` adds.
std::vector<Value> Carry::differentiate(const GradientCall& call) const {
  if (direction == Direction::kBackward) return Op::differentiate(call);
  if (call.in.size() == 1) return {};
  return {Value(), end_of_scan(call.d_out[0], /*last=*/false)};
}

void Carry::run(const OpCall& call) const {
  const View out = call.out[0].view;
  if (call.in.size() == 2 && call.first_row == 0) {
    return gather(call, call.in[1].view, call.out[0].layout->owners().first(out.rows));
  }
  const Index carried = std::min(call.in[0].view.rows, out.rows);
  call.stream.launch(
      kernels::copy(call.in[0].view.slice_rows(0, carried), out.slice_rows(0, carried)));
  call.stream.launch(kernels::fill(out.slice_rows(carried, out.rows - carried), 0));
}

Scan::Scan(Graph& graph, LayoutId sequences, bool reversed)
    : graph_(graph), packed_(graph.packed_layout(sequences, reversed)) {}

Value Scan::step_input(Value sequences) const { return pack(sequences, packed_); }

Value Scan::state(Index width, DType dtype) const {
  return graph_.open(make_op<Carry>(Direction::kForward),
                     {.dtype = dtype, .layout = packed_, .width = width}, {});
}

Value Scan::state(Value initial) const {
  return graph_.open(make_op<Carry>(Direction::kForward), initial.type().with_layout(packed_),
                     std::span(&initial, 1));
}

void Scan::set(Value state, Value next) const { graph_.close(state, next); }

Value Scan::output(Value step_value) const {
  return apply<Repack>({step_value}, graph_.layout(packed_).unpacked);
}

Value Scan::last(Value state) const {
  const std::span<const ValueId> carried = graph_.inputs(graph_.producer(state.id()));
  if (carried.empty() || carried[0] == kAbsent) {
    throw InputError("a state has a last value only once it has been set");
  }
  const Value next(graph_, carried[0]);
  const Value initial = carried.size() == 2 ? Value(graph_, carried[1]) : Value();
  const Value last = end_of_scan(next, /*last=*/true);
  return initial ? add(last, apply<WhereEmpty>({initial, next})) : last;
}

Value before_packing(Value x) {
  const Graph& graph = x.graph();
  const bool is_packed = graph.layout(x.type().layout).unpacked != LayoutId::kNone;
  return is_packed && graph.op_of<Repack>(x) != nullptr ? x.inputs().front() : x;
}

Value pack(Value sequences, LayoutId packed) { return apply<Repack>({sequences}, packed); }

bool starts_from_zeros(Value x) {
  const auto* carry = x.graph().op_of<Carry>(x);
  return carry != nullptr && carry->carries() == Direction::kForward && x.inputs().size() == 1;
}

Value open_carry_gradient(Value state) {
  return state.graph().open(make_op<Carry>(Direction::kBackward), state.type(), {});
}

}  // namespace troupe::ops
