// Each step that reads the trace is one sweep in the order of its recording. An agenda of ready
// nodes would jump between the examples, and wait for memory at each.

#include "core/passes/batch_schedule.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/passes/components.h"
#include "core/tensor/ids.h"

namespace troupe {

using Ref = Trace::Ref;

class BatchScheduler::Pass {
 public:
  explicit Pass(BatchScheduler& scheduler)
      : trace_(scheduler.trace_),
        group_of_(scheduler.group_of_),
        seats_(scheduler.seats_),
        first_(static_cast<NodeId>(seats_.size())),
        marks_(trace_.node_count() - first_, kAbsent),
        schedule_{.first_seat = scheduler.seat_count_} {
    group_of_.resize(trace_.signature_count(), kAbsent);
    seats_.resize(trace_.node_count());
  }
  Pass(Pass&&) = delete;
  ~Pass() {
    for (const Group& group : groups_) group_of_[group.signature] = kAbsent;
  }

  void need(NodeId id) {
    if (id >= first_) mark(id) = kNeeded;
  }

  /// Marks all that the marked nodes read, and lists the links between their signatures.
  void find_needed() {
    // Most links come again and again, and a small table of those last seen stops nearly all.
    std::array<Link, 256> seen;
    seen.fill({kAbsent, kAbsent});
    for (NodeId id = trace_.node_count() - 1; id >= first_; --id) {
      if (mark(id) == kAbsent) continue;
      if (trace_.is_leaf(id)) {
        mark(id) = kAbsent;
        seats_[id] = ~id;
        continue;
      }
      const int signature = trace_.node(id).signature;
      if (group_of_[signature] == kAbsent) add_group(signature);
      for (const Ref& operand : trace_.operands(id)) {
        need(operand.node);
        const Link link{signature, trace_.node(operand.node).signature};
        Link& last = seen[(37U * link.first + link.second) % seen.size()];
        if (last != link) links_.push_back(last = link);
      }
    }
  }

  void batch_one_by_one() {
    for_needed([&](NodeId id) {
      batches_.push_back({.round = id});
      join(id, static_cast<int>(batches_.size()) - 1);
    });
  }

  void batch_in_rounds() {
    find_loops();
    for_needed([&](NodeId id) {
      const Group& group = groups_[group_of_[trace_.node(id).signature]];
      int round = 0;
      for (const Ref& operand : trace_.operands(id)) {
        if (operand.node < first_ || mark(operand.node) == kAbsent) continue;
        const Batch& source = batches_[mark(operand.node)];
        const int earliest = source.round + (source.turn >= group.signature ? 1 : 0);
        round = std::max(round, source.loop == group.loop ? earliest : 0);
      }
      join(id, batch_of(group, round));
    });
  }

  BatchSchedule finish() {
    take_seats();
    order_rows();
    return std::move(schedule_);
  }

 private:
  using Link = std::pair<int, int>;  ///< A signature, and one that it reads.

  static constexpr int kNeeded = 0;

  /// The nodes of one signature.
  struct Group {
    /// Signatures are numbered as they were first recorded, which in a loop is the order of a
    /// step. So this is also the group's turn in a round.
    int signature = 0;
    int loop = 0;  ///< A group that is on none counts as a loop of one round.
  };

  struct Batch {
    int loop = 0;
    int round = 0;
    int turn = 0;
    // First how many it has, and then where its next ones go.
    int members = 0;
    int operands = 0;
  };

  /// kNeeded, until a node has its batch. kAbsent for one that is not computed.
  int& mark(NodeId id) { return marks_[id - first_]; }

  template <class Visit>
  void for_needed(const Visit& visit) {
    for (NodeId id = first_, end = trace_.node_count(); id < end; ++id) {
      if (mark(id) != kAbsent) visit(id);
    }
  }

  void add_group(int signature) {
    group_of_[signature] = static_cast<int>(groups_.size());
    groups_.push_back({signature});
  }

  int batch_of(const Group& group, int round) {
    int& batch = recent_[(32U * group.signature + round) % recent_.size()];
    if (batch < std::ssize(batches_) && batches_[batch].turn == group.signature &&
        batches_[batch].round == round) {
      return batch;
    }
    batch = static_cast<int>(numbers_.add(Index{group.signature} << 32 | round));
    if (batch == std::ssize(batches_)) batches_.push_back({group.loop, round, group.signature});
    return batch;
  }

  void join(NodeId id, int batch) {
    mark(id) = batch;
    ++batches_[batch].members;
    batches_[batch].operands += static_cast<int>(trace_.operands(id).size());
  }

  void find_loops() {
    for (Link& link : links_) link = {group_of_[link.first], group_of_[link.second]};
    std::erase_if(links_, [](Link link) { return link.second == kAbsent; });
    std::ranges::sort(links_);
    Dependencies dependencies{.offsets = std::vector<int>(groups_.size() + 1)};
    for (const auto& [reader, source] : links_) {
      ++dependencies.offsets[reader + 1];
      dependencies.sources.push_back(source);
    }
    std::partial_sum(dependencies.offsets.begin(), dependencies.offsets.end(),
                     dependencies.offsets.begin());
    for (int number = 0; const std::vector<int>& loop :
                         find_components(dependencies, std::vector(groups_.size(), true))) {
      for (const int group : loop) groups_[group].loop = number;
      ++number;
    }
  }

  void take_seats() {
    std::vector<Batch*> in_turn;
    for (Batch& batch : batches_) in_turn.push_back(&batch);
    std::ranges::sort(in_turn, {}, [](const Batch* batch) {
      return std::tuple(batch->loop, batch->round, batch->turn);
    });
    int members = 0;
    int operands = 0;
    for (Batch* batch : in_turn) {
      members += std::exchange(batch->members, members);
      operands += std::exchange(batch->operands, operands);
      schedule_.starts.push_back(members);
    }
    schedule_.members.resize(members + 1);
    schedule_.members.back().first_operand = operands;
    schedule_.operands.resize(operands);
    for_needed([&](NodeId id) {
      Batch& batch = batches_[mark(id)];
      seats_[id] = schedule_.first_seat + batch.members;
      schedule_.members[batch.members++] = {id, trace_.node(id).rows, batch.operands};
      for (const Ref& operand : trace_.operands(id)) {
        (schedule_.operands[batch.operands++] = operand).node = seats_[operand.node];
      }
    });
  }

  /// From the last batch to the first, each that reads an input from a single batch puts those rows
  /// into its own order, so that it reads them in place. For a recurrence over sequences of many
  /// lengths, that packs them by time step.
  void order_rows() {
    const std::vector<int>& starts = schedule_.starts;
    for (int batch = 0; batch < schedule_.size(); ++batch) {
      unplaced_.resize(starts[batch + 1], batch);
    }
    schedule_.order.resize(starts.back());
    std::vector<int> ends = starts;  // Of the members that each batch has placed.
    const auto place = [&](int member, int end) {
      if (std::exchange(unplaced_[member], kAbsent) != kAbsent) schedule_.order[end++] = member;
      return end;
    };
    std::vector<int> sources;
    for (int batch = schedule_.size() - 1; batch >= 0; --batch) {
      for (int member = starts[batch], end = ends[batch]; end < starts[batch + 1]; ++member) {
        end = place(member, end);
      }
      const Trace::Signature& signature = trace_.signature(schedule_.members[starts[batch]].node);
      const bool stacks = signature.recipe->stacks();
      for (std::size_t input = 0; input < signature.is_shared.size(); ++input) {
        if (signature.is_shared[input]) continue;
        const int source = find_sources(schedule_.batch(batch), input, stacks, sources);
        if (source == kAbsent) continue;
        int end = ends[source];
        for (const int member : sources) end = place(member, end);
        ends[source] = end;
      }
    }
  }

  /// Lists what an input of the members reads. Returns its batch, if it is all of one that has yet
  /// to place it.
  int find_sources(std::span<const int> members, std::size_t input, bool stacks,
                   std::vector<int>& sources) const {
    sources.clear();
    int batch = kAbsent;
    for (const int member : members) {
      const std::span<const Ref> operands = schedule_.operands_of(member);
      for (const Ref& ref : stacks ? operands : operands.subspan(input, 1)) {
        if (ref.node < schedule_.first_seat) return kAbsent;
        const int own = unplaced_[sources.emplace_back(ref.node - schedule_.first_seat)];
        if (own == kAbsent || (batch != kAbsent && own != batch)) return kAbsent;
        batch = own;
      }
    }
    return batch;
  }

  const Trace& trace_;
  std::vector<int>& group_of_;
  std::vector<int>& seats_;
  NodeId first_;
  std::vector<int> marks_;
  std::vector<Group> groups_;
  std::vector<Link> links_;
  std::vector<Batch> batches_;
  DistinctIds<Index> numbers_;      ///< Of the batches, by signature and round.
  std::array<int, 2048> recent_{};  ///< Some of those, which spares most of the hashing.
  std::vector<int> unplaced_;       ///< Each member's batch, until it has its place in the order.
  BatchSchedule schedule_;
};

BatchSchedule BatchScheduler::schedule(std::optional<std::span<const Ref>> wanted) {
  const auto first = static_cast<NodeId>(seats_.size());
  Pass pass(*this);
  if (wanted) {
    for (const Ref& ref : *wanted) pass.need(ref.node);
  } else {
    for (NodeId id = first; id < trace_.node_count(); ++id) pass.need(id);
  }
  pass.find_needed();
  merges_ ? pass.batch_in_rounds() : pass.batch_one_by_one();
  BatchSchedule schedule = pass.finish();
  seat_count_ += schedule.starts.back();
  return schedule;
}

}  // namespace troupe
