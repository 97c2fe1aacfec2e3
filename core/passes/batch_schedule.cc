#include "core/passes/batch_schedule.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <utility>

namespace troupe {
namespace {

using Ref = Trace::Ref;

class Scheduler {
 public:
  Scheduler(const Trace& trace, NodeId first, std::optional<std::span<const Ref>> wanted)
      : trace_(trace),
        first_(first),
        states_(trace.node_count() - first, {.height = wanted ? 0 : 1}) {
    for (const Ref ref : wanted.value_or(std::span<const Ref>())) {
      if (ref.node >= first) state(ref.node).height = 1;
    }
    link_readers();
  }

  BatchSchedule one_by_one() {
    for (NodeId id = first_; id < trace_.node_count(); ++id) {
      if (state(id).height == 0 || !trace_.signature(id).recipe) continue;
      schedule_.nodes.push_back(id);
      close_batch();
    }
    return std::move(schedule_);
  }

  BatchSchedule merged() {
    std::vector<NodeId> sources;
    for (NodeId id = first_; id < trace_.node_count(); ++id) {
      if (state(id).height > 0 && state(id).awaited == 0) sources.push_back(id);
    }
    for (const NodeId id : sources) trace_.signature(id).recipe ? make_ready(id) : finish(id);
    schedule_.nodes.reserve(states_.size());
    while (!agenda_.empty()) {
      std::vector<NodeId>& ready = groups_[agenda_.top().second].ready;
      agenda_.pop();
      schedule_.nodes.insert(schedule_.nodes.end(), ready.begin(), ready.end());
      ready.clear();
      close_batch();
      for (const NodeId id : schedule_.batch(schedule_.size() - 1)) {
        state(id).batch = schedule_.size() - 1;
        finish(id);
      }
    }
    order_rows();
    return std::move(schedule_);
  }

 private:
  struct State {
    int height = 0;  ///< The nodes on its longest path to an output; 0 if it is not needed.
    int group = 0;
    int awaited = 0;  ///< Operands that are yet to be scheduled.
    int first_reader = kAbsent;
    int batch = kAbsent;  ///< Until it has its place in that batch.
  };

  /// A link in the list of a node's readers.
  struct Reader {
    NodeId node;
    int next;
  };

  /// The nodes of one signature.
  struct Group {
    int height = 0;  ///< The greatest of any.
    std::vector<NodeId> ready;
  };

  State& state(NodeId id) { return states_[id - first_]; }

  void link_readers() {
    std::unordered_map<int, int> group_of;  // By signature. A small part of a trace has few of all.
    readers_.reserve(2 * states_.size());
    for (NodeId id = trace_.node_count() - 1; id >= first_; --id) {
      State& own = state(id);
      if (own.height == 0) continue;
      own.group = group_of.try_emplace(trace_.node(id).signature, groups_.size()).first->second;
      if (own.group == std::ssize(groups_)) groups_.emplace_back();
      groups_[own.group].height = std::max(groups_[own.group].height, own.height);
      for (const Ref operand : trace_.operands(id)) {
        if (operand.node < first_) continue;
        State& source = state(operand.node);
        source.height = std::max(source.height, own.height + 1);
        readers_.push_back({id, source.first_reader});
        source.first_reader = static_cast<int>(readers_.size()) - 1;
        ++own.awaited;
      }
    }
  }

  void make_ready(NodeId id) {
    Group& group = groups_[state(id).group];
    if (group.ready.empty()) agenda_.emplace(group.height, state(id).group);
    group.ready.push_back(id);
  }

  void finish(NodeId id) {
    for (int link = state(id).first_reader; link != kAbsent; link = readers_[link].next) {
      if (--state(readers_[link].node).awaited == 0) make_ready(readers_[link].node);
    }
  }

  void close_batch() { schedule_.starts.push_back(static_cast<int>(schedule_.nodes.size())); }

  /// From the last batch to the first, each that reads an operand from a single batch puts those
  /// rows into its own order, so that it reads them in place. For a recurrence over sequences of
  /// many lengths, that packs them by time step.
  void order_rows() {
    std::vector<NodeId> ordered(schedule_.nodes.size());
    std::vector<int> next = schedule_.starts;
    const auto place = [&](NodeId id) {
      const int batch = std::exchange(state(id).batch, kAbsent);
      if (batch != kAbsent) ordered[next[batch]++] = id;
    };
    std::vector<NodeId> sources;
    for (int batch = schedule_.size() - 1; batch >= 0; --batch) {
      const std::size_t size = schedule_.batch(batch).size();
      if (next[batch] < schedule_.starts[batch + 1]) {
        std::ranges::for_each(schedule_.batch(batch), place);
      }
      const auto members = std::span(ordered).subspan(schedule_.starts[batch], size);
      const Trace::Signature& signature = trace_.signature(members.front());
      for (std::size_t input = 0; input < signature.is_shared.size(); ++input) {
        if (!signature.is_shared[input] && find_sources(members, input, sources)) {
          std::ranges::for_each(sources, place);
        }
      }
    }
    schedule_.nodes = std::move(ordered);
  }

  /// Lists what an input of the members reads. Returns whether it is all of one batch that has yet
  /// to place it.
  bool find_sources(std::span<const NodeId> members, std::size_t input,
                    std::vector<NodeId>& sources) {
    sources.clear();
    const bool is_stack =
        trace_.signature(members.front()).recipe->role(0) == Recipe::Role::kStacked;
    for (const NodeId id : members) {
      for (const Ref ref : is_stack ? trace_.operands(id) : trace_.operands(id).subspan(input, 1)) {
        if (ref.node < first_ || state(ref.node).batch == kAbsent) return false;
        sources.push_back(ref.node);
        if (state(ref.node).batch != state(sources.front()).batch) return false;
      }
    }
    return true;
  }

  const Trace& trace_;
  NodeId first_;
  std::vector<State> states_;
  std::vector<Reader> readers_;
  std::vector<Group> groups_;
  std::priority_queue<std::pair<int, int>> agenda_;  ///< Groups with ready nodes, by height.
  BatchSchedule schedule_;
};

}  // namespace

BatchSchedule schedule_batches(const Trace& trace, NodeId first,
                               std::optional<std::span<const Ref>> wanted, bool merges) {
  Scheduler scheduler(trace, first, wanted);
  return merges ? scheduler.merged() : scheduler.one_by_one();
}

}  // namespace troupe
