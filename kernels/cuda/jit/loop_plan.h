#pragma once

#include <optional>
#include <vector>

#include "kernels/loop.h"

namespace troupe::cuda {

struct GpuLimits {
  Index shared_bytes = 0;  ///< For a block.
  Index blocks_in_cluster = 1;
};

/// How a loop's kernel lies on the chip; see loop.cuh. Offsets and strides count elements of shared
/// memory.
struct LoopPlan {
  struct Product {
    Index cols = 0;   ///< For a thread.
    Index split = 0;  ///< The lanes that share a column.
    Index quads = 0;  ///< Of a column, for a thread.
    Index held = 0;   ///< Those of them that are in registers.
    Index offset = 0;
  };

  /// The group's rows of a value. The stride is 0 if it is not in shared memory.
  struct Place {
    Index offset = 0;
    Index stride = 0;
    /// Other blocks write it, so it has a second set of rows for every other time step.
    bool alternates = false;
  };

  Index rows = 1;    ///< The sequences of a group.
  Index blocks = 1;  ///< In a cluster.
  Index threads = 0;
  std::vector<Product> products;  ///< In the body's order.
  std::vector<Place> places;      ///< By value.
  Index value_elements = 0;       ///< The values come first, and the stored weights after them.
  Index shared_bytes = 0;
};

/// For groups of one sequence, in the smallest cluster whose registers hold the weights, or else in
/// the largest. Nothing if they do not fit the chip at all.
std::optional<LoopPlan> plan_loop(const LoopBody& body, const GpuLimits& limits);

/// The same cluster and order of summation, for larger groups.
std::optional<LoopPlan> with_rows(LoopPlan plan, Index rows, const LoopBody& body,
                                  const GpuLimits& limits);

}  // namespace troupe::cuda
