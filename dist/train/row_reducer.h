#pragma once

#include <span>

#include "core/tensor/ids.h"
#include "core/tensor/tensor.h"
#include "dist/comm/communicator.h"
#include "dist/train/messages.h"

namespace troupe {

/// Sums one table's gradient over the ranks. Each rank sends one row for each distinct id that it
/// looked up, so traffic and memory follow the batch and not the table.
class RowReducer {
 public:
  RowReducer(Device& device, DType dtype, Index cols)
      : gathered_(device, dtype, 0, cols), sums_(device, dtype, 0, cols) {}

  /// Rank r has `counts[r]` rows. The sums last until the next call, and no longer than `mine`.
  RowGradient reduce(const RowGradient& mine, std::span<const Index> counts,
                     comm::Communicator& workers, Stream& stream);

 private:
  DistinctIds ids_;
  Tensor gathered_;
  Tensor sums_;
};

}  // namespace troupe
