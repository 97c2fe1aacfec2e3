// Joining and splitting, by columns or by rows. Each is the other's gradient.

#include "core/ops/concat.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"

namespace troupe::ops {
namespace {

Value join(Axis axis, std::span<const Value> parts, LayoutId layout) {
  return parts.front().graph().add(make_op<Concat>(axis, layout), parts).front();
}

std::vector<Index> starts_of(std::span<const Index> sizes) {
  std::vector<Index> starts(sizes.size() + 1);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  return starts;
}

}  // namespace

std::vector<Type> Split::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  if (std::ranges::adjacent_find(starts, std::greater_equal()) != starts.end()) {
    throw InputError("every part needs a size of at least 1");
  }
  const Index whole = axis == Axis::kRows ? check_known_rows(graph, in[0]) : in[0].width;
  if (starts.back() != whole) {
    throw InputError("the sizes add up to {}, but the input is {}", starts.back(),
                     graph.describe(in[0]));
  }
  std::vector<Type> parts;
  for (std::size_t part = 0; part + 1 < starts.size(); ++part) {
    parts.push_back(axis == Axis::kRows ? in[0].with_layout(layouts[part])
                                        : in[0].with_width(starts[part + 1] - starts[part]));
  }
  return parts;
}

std::vector<Value> Split::differentiate(const GradientCall& call) const {
  return {join(axis, call.d_out, call.in[0].type().layout)};
}

std::optional<Window> Split::window(int output) const {
  return axis == Axis::kRows ? Window{.first_row = starts[output]}
                             : Window{.first_col = starts[output]};
}

std::vector<Type> Concat::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  if (axis == Axis::kRows) return {in[0].with_layout(rows)};
  Index width = 0;
  for (const Type& part : in) {
    check_same_rows(graph, in[0], part);
    width += part.width;
  }
  return {in[0].with_width(width)};
}

std::vector<Value> Concat::differentiate(const GradientCall& call) const {
  if (axis == Axis::kRows) return Op::differentiate(call);
  std::vector<Index> widths;
  for (const Value part : call.in) widths.push_back(part.type().width);
  return split(call.d_out[0], widths);
}

void Concat::run(const OpCall& call) const {
  const View out = call.out[0].view;
  Index start = 0;
  for (const Operand& part : call.in) {
    const Index size = axis == Axis::kRows ? part.view.rows : part.view.cols;
    const View place =
        axis == Axis::kRows ? out.slice_rows(start, size) : out.slice_cols(start, size);
    call.stream.launch(kernels::copy(part.view, place));
    start += size;
  }
}

Value concat(std::span<const Value> parts) {
  if (parts.empty()) throw InputError("concat: there is nothing to join");
  return parts.size() == 1 ? parts[0] : join(Axis::kColumns, parts, parts[0].type().layout);
}

std::vector<Value> parts_of(Value x) {
  std::vector<Value> parts;
  // Those yet to be taken apart, the leftmost last.
  for (std::vector<Value> pending{x}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    const Value joined = before_packing(next);
    const auto* op = x.graph().op_of<Concat>(joined);
    if (op == nullptr || op->axis != Axis::kColumns) {
      parts.push_back(next);
      continue;
    }
    const std::vector<Value> inputs = joined.inputs();
    for (const Value part : std::views::reverse(inputs)) {
      pending.push_back(joined == next ? part : pack(part, x.type().layout));
    }
  }
  return parts;
}

std::vector<Value> split(Value x, std::span<const Index> widths) {
  return x.graph().add(make_op<Split>(Axis::kColumns, starts_of(widths), std::vector<LayoutId>()),
                       std::span(&x, 1));
}

std::vector<Value> split_rows(Value x, std::span<const Index> heights) {
  std::vector<LayoutId> layouts;
  for (const Index height : heights) layouts.push_back(x.graph().fixed_layout(height));
  return x.graph().add(make_op<Split>(Axis::kRows, starts_of(heights), std::move(layouts)),
                       std::span(&x, 1));
}

}  // namespace troupe::ops
