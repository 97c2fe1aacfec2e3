// Joining and splitting, by columns or by rows. Each is the other's gradient.

#include "core/ops/concat.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"

namespace troupe::ops {
namespace {

enum class Axis : std::uint8_t { kRows, kColumns };

Value join(Axis axis, std::span<const Value> parts, LayoutId layout);

class Split final : public Op {
 public:
  /// By rows, each part has its own layout.
  Split(Axis axis, std::span<const Index> sizes, std::vector<LayoutId> layouts)
      : axis_(axis), starts_(sizes.size() + 1), layouts_(std::move(layouts)) {
    std::partial_sum(sizes.begin(), sizes.end(), starts_.begin() + 1);
  }

  [[nodiscard]] std::string_view name() const override { return "split"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    if (std::ranges::adjacent_find(starts_, std::greater_equal()) != starts_.end()) {
      throw InputError("every part needs a size of at least 1");
    }
    const Index whole = axis_ == Axis::kRows ? check_known_rows(graph, in[0]) : in[0].width;
    if (starts_.back() != whole) {
      throw InputError("the sizes add up to {}, but the input is {}", starts_.back(),
                       graph.describe(in[0]));
    }
    std::vector<Type> parts;
    for (std::size_t part = 0; part + 1 < starts_.size(); ++part) {
      parts.push_back(axis_ == Axis::kRows ? in[0].with_layout(layouts_[part])
                                           : in[0].with_width(starts_[part + 1] - starts_[part]));
    }
    return parts;
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {join(axis_, call.d_out, call.in[0].type().layout)};
  }

  [[nodiscard]] std::optional<Window> window(int output) const override {
    return axis_ == Axis::kRows ? Window{.first_row = starts_[output]}
                                : Window{.first_col = starts_[output]};
  }

  void run(const OpCall& /*call*/) const override {}

 private:
  Axis axis_;
  std::vector<Index> starts_;
  std::vector<LayoutId> layouts_;
};

/// Joins rows only as the gradient of `split_rows`.
class Concat final : public Op {
 public:
  Concat(Axis axis, LayoutId layout) : axis_(axis), layout_(layout) {}

  [[nodiscard]] std::string_view name() const override { return "concat"; }
  [[nodiscard]] Axis axis() const { return axis_; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    if (axis_ == Axis::kRows) return {in[0].with_layout(layout_)};
    Index width = 0;
    for (const Type& part : in) {
      check_same_rows(graph, in[0], part);
      width += part.width;
    }
    return {in[0].with_width(width)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    if (axis_ == Axis::kRows) return Op::differentiate(call);
    std::vector<Index> widths;
    for (const Value part : call.in) widths.push_back(part.type().width);
    return split(call.d_out[0], widths);
  }

  void run(const OpCall& call) const override {
    const View out = call.out[0].view;
    Index start = 0;
    for (const Operand& part : call.in) {
      const Index size = axis_ == Axis::kRows ? part.view.rows : part.view.cols;
      const View place =
          axis_ == Axis::kRows ? out.slice_rows(start, size) : out.slice_cols(start, size);
      call.stream.launch(kernels::copy(part.view, place));
      start += size;
    }
  }

 private:
  Axis axis_;
  LayoutId layout_;
};

Value join(Axis axis, std::span<const Value> parts, LayoutId layout) {
  return parts.front().graph().add(std::make_shared<Concat>(axis, layout), parts).front();
}

}  // namespace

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
    if (op == nullptr || op->axis() != Axis::kColumns) {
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
  return x.graph().add(std::make_shared<Split>(Axis::kColumns, widths, std::vector<LayoutId>()),
                       std::span(&x, 1));
}

std::vector<Value> split_rows(Value x, std::span<const Index> heights) {
  std::vector<LayoutId> layouts;
  for (const Index height : heights) layouts.push_back(x.graph().fixed_layout(height));
  return x.graph().add(std::make_shared<Split>(Axis::kRows, heights, std::move(layouts)),
                       std::span(&x, 1));
}

}  // namespace troupe::ops
