#include "core/optim/saved_keyed_table.h"

namespace troupe {
namespace {

Index saved_rows(const ParameterSpec& spec, const SafetensorsReader& saved) {
  const std::vector<Index>& shape = saved.shape_of(spec.name);
  return shape.empty() ? 0 : shape.front();
}

}  // namespace

TensorInfo SavedKeyedTable::keys_info(const ParameterSpec& spec, Index rows) {
  return {keys_name(spec.name), DType::kInt64, {rows, 2}};
}

TensorInfo SavedKeyedTable::values_info(const ParameterSpec& spec, Index rows) {
  return {spec.name, spec.dtype, {rows, spec.cols()}};
}

SavedKeyedTable::SavedKeyedTable(const ParameterSpec& spec, const SafetensorsReader& saved)
    : values_(saved.tensor(values_info(spec, saved_rows(spec, saved)))),
      keys_(saved.tensor(keys_info(spec, values_.rows()))) {}

RawKey SavedKeyedTable::key_of(Index row) {
  return *reinterpret_cast<const RawKey*>(keys_.read(row, 1).data);
}

Index SavedKeyedTable::row_of(RawKey key) {
  Index low = 0;
  for (Index high = rows(); low < high;) {
    const Index middle = (low + high) / 2;
    if (order_of(key_of(middle)) < order_of(key)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < rows() && key_of(low) == key ? low : -1;
}

}  // namespace troupe
