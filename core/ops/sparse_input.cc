#include <algorithm>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// Inputs: the ids and the values. The second output is room for the fill's negative.
class SparseInput final : public Op {
 public:
  SparseInput(Index width, double fill) : width_(width), fill_(fill) {}

  [[nodiscard]] std::string_view name() const override { return "sparse_input"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_ids(graph, in[0]);
    check_real(graph, in.last(1));
    if (in[0].layout != in[1].layout || in[1].width != 1) {
      throw InputError("the ids {} need one value each, but the values are {}",
                       graph.describe(in[0]), graph.describe(in[1]));
    }
    return {in[1].with_layout(check_sequences(graph, in[1])).with_width(width_), in[1]};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& /*call*/) const override {
    return {};
  }

  void run(const OpCall& call) const override {
    const View out = call.out[0].view;
    const View as_column{out.data, out.dtype, out.rows * width_, 1, 1};
    const std::vector<Index> cells = cells_of(call.in[0]);
    const auto* staged = call.stream.stage<Index>(cells);
    call.stream.launch(kernels::fill(out, fill_));
    // Adding the negative leaves exactly zero, so that each value arrives unrounded.
    call.stream.launch(kernels::fill(call.out[1].view, -fill_));
    for (const ConstView terms : {ConstView(call.out[1].view), call.in[1].view}) {
      call.stream.launch(
          kernels::ScatterAddRows{.source = terms, .rows = staged, .out = as_column});
    }
  }

 private:
  [[nodiscard]] std::vector<Index> cells_of(const Operand& ids) const {
    const std::span<const Index> offsets = ids.layout->offsets();
    std::vector<Index> cells;
    for (Index row = 0; row + 1 < std::ssize(offsets); ++row) {
      const auto columns = ids.ids.subspan(offsets[row], offsets[row + 1] - offsets[row]);
      check_sparse_ids(columns, width_);
      for (const Index column : columns) cells.push_back(row * width_ + column);
    }
    return cells;
  }

  Index width_;
  double fill_;
};

}  // namespace

void check_sparse_ids(std::span<const Index> ids, Index width) {
  for (const Index id : ids) {
    if (id < 0 || id >= width) {
      throw InputError("id {} is out of range for a sparse input of size {}", id, width);
    }
  }
  std::vector<Index> sorted(ids.begin(), ids.end());
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw InputError("id {} is given twice in a sparse input", *twice);
  }
}

Value sparse_input(Value ids, Value values, Index width, double fill) {
  return apply<SparseInput>({ids, values}, width, fill);
}

}  // namespace troupe::ops
