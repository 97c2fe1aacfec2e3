#include "core/ops/checks.h"

namespace troupe {

void check_real(const Graph& graph, std::span<const Type> types) {
  for (const Type& type : types) {
    if (!is_real(type.dtype)) {
      throw InputError("expected real values, got {}", graph.describe(type));
    }
    if (type.dtype != types.front().dtype) {
      throw InputError("the dtypes of {} and {} differ", graph.describe(types.front()),
                       graph.describe(type));
    }
  }
}

void check_ids(const Graph& graph, Type type) {
  if (type.dtype != DType::kInt64 || type.width != 1) {
    throw InputError("expected one id a row, got {}", graph.describe(type));
  }
}

void check_same_rows(const Graph& graph, Type a, Type b) {
  if (a.layout != b.layout) {
    throw InputError("the rows of {} and {} do not correspond", graph.describe(a),
                     graph.describe(b));
  }
}

LayoutId check_sequences(const Graph& graph, Type type) {
  const LayoutInfo& layout = graph.layout(type.layout);
  if (layout.origin != LayoutInfo::Origin::kNested) {
    throw InputError("expected sequences, got {}", graph.describe(type));
  }
  return layout.parent;
}

Index check_known_rows(const Graph& graph, Type type) {
  const LayoutInfo& layout = graph.layout(type.layout);
  if (!layout.has_known_rows()) {
    throw InputError("expected a fixed number of rows, got {}", graph.describe(type));
  }
  return layout.rows;
}

bool is_single_row(const Graph& graph, Type type) {
  const LayoutInfo& layout = graph.layout(type.layout);
  return layout.origin == LayoutInfo::Origin::kFixed && layout.rows == 1;
}

}  // namespace troupe
