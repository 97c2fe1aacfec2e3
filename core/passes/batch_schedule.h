#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/passes/trace.h"

namespace troupe {

/// Nodes of a trace in batches. The nodes of a batch have one signature and read only earlier
/// batches, and their order is that of their rows.
struct BatchSchedule {
  [[nodiscard]] int size() const { return static_cast<int>(starts.size()) - 1; }
  [[nodiscard]] std::span<const NodeId> batch(int number) const {
    return {nodes.data() + starts[number], nodes.data() + starts[number + 1]};
  }

  std::vector<NodeId> nodes;
  std::vector<int> starts{0};  ///< [batches + 1]
};

/// Schedules the nodes from `first` on that `wanted` need, or without it all of them, in time that
/// follows their number. Leaves are left out. Unless it `merges`, each node is a batch.
///
/// Of the signatures that have ready nodes, that with the longest path to an output goes first, and
/// takes all of them. So what does not feed a recurrence waits for its end, and then runs once.
BatchSchedule schedule_batches(const Trace& trace, NodeId first,
                               std::optional<std::span<const Trace::Ref>> wanted, bool merges);

}  // namespace troupe
