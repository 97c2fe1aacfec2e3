#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/passes/autobatch.h"

namespace troupe::api::detail {

/// A copy of some examples' nodes, as if no other example had been recorded beside them. The order
/// of a trace's batches, and so its rounding, depends on all that it holds, and that of an excerpt
/// only on its own examples.
class TraceExcerpt {
 public:
  /// The nodes before `first_example` belong to no example. They are copied as they are needed, as
  /// are those that follow from parameters alone.
  TraceExcerpt(const Trace& whole, NodeId first_example)
      : whole_(whole),
        first_example_(first_example),
        own_(whole.dtype()),
        copies_(whole.node_count(), kAbsent) {}

  /// Throws InputError if one of these nodes reads an example that was not added before.
  void add_example(NodeId first, NodeId end);

  /// See Autobatcher::rewrite. The values and the graph's leaves are numbered as in the whole.
  std::unique_ptr<BatchedGraph> rewrite(bool merges, std::span<const Trace::Ref> wanted);

 private:
  [[nodiscard]] bool is_fixed(NodeId id) const { return whole_.signature(id).only_node != kAbsent; }
  Trace::Ref copy_of(Trace::Ref ref);
  void copy(NodeId id);

  const Trace& whole_;
  NodeId first_example_;
  Trace own_;
  std::vector<NodeId> copies_;  ///< By node of the whole.
  std::vector<int> leaves_;     ///< The whole's number for each of its own.
};

}  // namespace troupe::api::detail
