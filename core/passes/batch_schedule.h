#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/passes/trace.h"

namespace troupe {

/// Nodes of a trace in batches. The nodes of a batch have one signature and read only earlier
/// batches.
///
/// A node has a *seat*, and those of a batch are adjacent. All that concerns a batch thus lies
/// together here, where in the trace it is spread over the examples.
struct BatchSchedule {
  struct Member {
    NodeId node = kAbsent;
    std::int32_t rows = 0;
    std::int32_t first_operand = 0;
  };

  [[nodiscard]] int size() const { return static_cast<int>(starts.size()) - 1; }
  /// Its members, in the order of their rows. Member m has the seat `first_seat + m`.
  [[nodiscard]] std::span<const int> batch(int number) const {
    return {order.data() + starts[number], order.data() + starts[number + 1]};
  }
  /// As BatchScheduler::seated gives them.
  [[nodiscard]] std::span<const Trace::Ref> operands_of(int member) const {
    return {operands.data() + members[member].first_operand,
            operands.data() + members[member + 1].first_operand};
  }

  int first_seat = 0;
  std::vector<Member> members;  ///< And one more, where the last one's operands end.
  std::vector<Trace::Ref> operands;
  std::vector<int> starts{0};  ///< [batches + 1]
  std::vector<int> order;
};

/// Signatures that feed one another form a loop, as the ops of a recurrent cell do. Each loop runs
/// after all that it reads, in rounds: a round takes each of its signatures in turn, with all the
/// nodes that are then ready. So what is not on a loop is held back until it is a single batch.
class BatchScheduler {
 public:
  /// Unless it `merges`, each node is a batch.
  BatchScheduler(const Trace& trace, bool merges) : trace_(trace), merges_(merges) {}

  /// For the nodes since the last call that `wanted` need, or without it all of them, in time that
  /// follows their number. Leaves are left out.
  BatchSchedule schedule(std::optional<std::span<const Trace::Ref>> wanted);

  [[nodiscard]] bool has_seen(NodeId id) const { return id < std::ssize(seats_); }
  /// With its node's seat in place of the node, or for a leaf the node's complement.
  [[nodiscard]] Trace::Ref seated(Trace::Ref ref) const {
    ref.node = seats_[ref.node];
    return ref;
  }

 private:
  class Pass;

  const Trace& trace_;
  bool merges_;
  std::vector<int> seats_;  ///< By node.
  int seat_count_ = 0;
  std::vector<int> group_of_;  ///< By signature. It is all kAbsent between passes.
};

}  // namespace troupe
