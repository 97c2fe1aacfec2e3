#pragma once

#include <utility>

#include "core/base/raw_key.h"
#include "core/optim/parameter.h"
#include "core/tensor/safetensors.h"

namespace troupe {

/// A keyed table in a mapped file. Its keys are sorted by their hashes, so it needs no index.
class SavedKeyedTable {
 public:
  static std::string keys_name(const std::string& table) { return table + ".keys"; }
  static TensorInfo keys_info(const ParameterSpec& spec, Index rows);
  static TensorInfo values_info(const ParameterSpec& spec, Index rows);
  static auto order_of(RawKey key) { return std::pair(key.hash(), key); }

  SavedKeyedTable(const ParameterSpec& spec, const SafetensorsReader& saved);

  [[nodiscard]] Index rows() const { return values_.rows(); }
  SavedTensor& values() { return values_; }

  // These check what they read, as SavedTensor does.

  RawKey key_of(Index row);
  /// -1 for a key that has no row.
  Index row_of(RawKey key);

 private:
  SavedTensor values_;
  SavedTensor keys_;
};

}  // namespace troupe
