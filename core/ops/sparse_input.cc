#include "core/ops/sparse_input.h"

#include <algorithm>

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

std::vector<Index> cells_of(const Operand& ids, Index width) {
  const std::span<const Index> offsets = ids.layout->offsets();
  std::vector<Index> cells;
  for (Index row = 0; row + 1 < std::ssize(offsets); ++row) {
    const auto columns = ids.ids.subspan(offsets[row], offsets[row + 1] - offsets[row]);
    check_sparse_ids(columns, width);
    for (const Index column : columns) cells.push_back(row * width + column);
  }
  return cells;
}

}  // namespace

std::vector<Type> SparseInput::infer(const Graph& graph, std::span<const Type> in) const {
  check_ids(graph, in[0]);
  check_real(graph, in.last(1));
  if (in[0].layout != in[1].layout || in[1].width != 1) {
    throw InputError("the ids {} need one value each, but the values are {}", graph.describe(in[0]),
                     graph.describe(in[1]));
  }
  return {in[1].with_layout(check_sequences(graph, in[1])).with_width(width), in[1]};
}

std::vector<Value> SparseInput::differentiate(const GradientCall& /*call*/) const { return {}; }

void SparseInput::run(const OpCall& call) const {
  const View out = call.out[0].view;
  const View as_column{out.data, out.dtype, out.rows * width, 1, 1};
  const std::vector<Index> cells = cells_of(call.in[0], width);
  call.stream.launch(kernels::fill(out, fill));
  // Adding the negative leaves exactly zero, so that each value arrives unrounded.
  call.stream.launch(kernels::fill(call.out[1].view, -fill));
  for (const ConstView terms : {ConstView(call.out[1].view), call.in[1].view}) {
    call.stream.launch(kernels::ScatterAddRows{.source = terms, .rows = cells, .out = as_column});
  }
}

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
