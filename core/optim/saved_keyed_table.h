#pragma once

#include <span>
#include <utility>

#include "core/base/raw_key.h"
#include "core/optim/parameter.h"
#include "core/tensor/safetensors.h"

namespace troupe {

/// A keyed table in a mapped file. Its keys are sorted by their hashes, so it needs no index.
class SavedKeyedTable {
 public:
  static TensorInfo keys_info(const ParameterSpec& spec, Index rows);
  static TensorInfo values_info(const ParameterSpec& spec, Index rows);
  static auto order_of(RawKey key) { return std::pair(key.hash(), key); }

  SavedKeyedTable(const ParameterSpec& spec, const SafetensorsReader& saved);

  [[nodiscard]] std::span<const RawKey> keys() const { return keys_; }
  [[nodiscard]] ConstView values() const { return values_; }

  /// -1 for a key that has no row.
  [[nodiscard]] Index row_of(RawKey key) const;

 private:
  std::span<const RawKey> keys_;
  ConstView values_;
};

}  // namespace troupe
