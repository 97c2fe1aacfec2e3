#include "core/optim/saved_keyed_table.h"

#include <algorithm>

namespace troupe {

TensorInfo SavedKeyedTable::keys_info(const ParameterSpec& spec, Index rows) {
  return {spec.name + ".keys", DType::kInt64, {rows, 2}};
}

TensorInfo SavedKeyedTable::values_info(const ParameterSpec& spec, Index rows) {
  return {spec.name, spec.dtype, {rows, spec.cols()}};
}

SavedKeyedTable::SavedKeyedTable(const ParameterSpec& spec, const SafetensorsReader& saved) {
  const std::vector<Index>& shape = saved.shape_of(spec.name);
  values_ = saved.view(values_info(spec, shape.empty() ? 0 : shape.front()));
  keys_ = {reinterpret_cast<const RawKey*>(saved.view(keys_info(spec, values_.rows)).data),
           static_cast<std::size_t>(values_.rows)};
}

Index SavedKeyedTable::row_of(RawKey key) const {
  const auto found = std::ranges::lower_bound(keys_, order_of(key), {}, order_of);
  return found != keys_.end() && *found == key ? found - keys_.begin() : -1;
}

}  // namespace troupe
