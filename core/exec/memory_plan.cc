#include "core/exec/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace troupe {
namespace {

/// The free parts of an arena. A step's cost follows these, and not the buffers that are alive,
/// which in an imperative graph may be all.
class FreeSpace {
 public:
  /// From the lowest gap that fits, or else from the top. Of very many gaps only the lowest and the
  /// highest are tried, or a deep graph would take quadratic time.
  Index take(Index bytes) {
    constexpr Index kTriedAtEachEnd = 16;
    if (bytes == 0) return 0;
    Index tried = 0;
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (tried++ == kTriedAtEachEnd && std::ssize(gaps_) > 2 * kTriedAtEachEnd) {
        gap = std::prev(gaps_.end(), kTriedAtEachEnd);
      }
      auto& [end, start] = *gap;
      if (end - start < bytes) continue;
      const Index offset = std::exchange(start, start + bytes);
      if (start == end) gaps_.erase(gap);
      return offset;
    }
    return std::exchange(top_, top_ + bytes);
  }

  void give_back(Index offset, Index bytes) {
    if (bytes == 0) return;
    const Index end = offset + bytes;
    auto above = gaps_.lower_bound(offset);
    if (above != gaps_.end() && above->first == offset) {
      offset = above->second;
      above = gaps_.erase(above);
    }
    if (end == top_) {
      top_ = offset;
      return;
    }
    if (above == gaps_.end() || above->second != end) above = gaps_.emplace_hint(above, end, 0);
    above->second = offset;
  }

 private:
  std::map<Index, Index> gaps_;  ///< The start of each, by its end. No two touch.
  Index top_ = 0;                ///< All is free from here on.
};

}  // namespace

MemoryPlan::MemoryPlan(const Graph& graph, std::span<const Block> blocks,
                       std::span<const Value> outputs)
    : buffer_of_(graph.value_count(), kAbsent) {
  int index = 0;
  for (const Block& block : blocks) {
    for (const NodeId id : block.nodes) add_outputs(graph, id, index, block.loop.has_value());
    for (const NodeId id : block.nodes) {
      const Op& op = *graph.node(id).op;
      if (op.window(0)) continue;
      for (const ValueId input : graph.inputs(id)) use(input, index, !op.carries());
    }
    ++index;
  }
  for (const Value output : outputs) use(output.id(), index, false);
  for (int block = 0; block < index; ++block) {
    if (!blocks[block].loop) overwrite_an_input(graph, blocks[block].nodes.front(), block);
  }
  by_death_.resize(buffers_.size());
  std::iota(by_death_.begin(), by_death_.end(), 0);
  std::ranges::sort(by_death_, {}, [&](int buffer) { return buffers_[buffer].last_block; });
}

void MemoryPlan::add_outputs(const Graph& graph, NodeId id, int block, bool in_loop) {
  const Graph::Node& node = graph.node(id);
  for (ValueId value = node.first_output; value < node.first_output + node.output_count; ++value) {
    if (node.op->window(0)) {
      buffer_of_[value] = buffer_of_[graph.inputs(id).front()];
    } else {
      buffer_of_[value] = static_cast<int>(buffers_.size());
      buffers_.push_back({value, block, block, in_loop});
    }
  }
}

void MemoryPlan::use(ValueId value, int block, bool same_step) {
  if (buffer_of_[value] == kAbsent) return;
  Buffer& buffer = buffers_[buffer_of_[value]];
  buffer.last_block = block;
  ++buffer.readers;
  if (!same_step || block != buffer.first_block) buffer.per_step = false;
}

void MemoryPlan::overwrite_an_input(const Graph& graph, NodeId id, int block) {
  const Graph::Node& node = graph.node(id);
  const std::span<const ValueId> inputs = graph.inputs(id);
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const ValueId input = inputs[index];
    const int buffer = buffer_of_[input];
    if (!node.op->may_overwrite(index) || !is_whole_buffer(input) ||
        buffers_[buffer].last_block != block ||
        graph.type(input) != graph.type(node.first_output) ||
        std::ranges::count(inputs, buffer, [&](ValueId other) { return buffer_of_[other]; }) > 1) {
      continue;
    }
    buffers_[buffer].overwritten_by = buffer_of_[node.first_output];
    buffers_[buffer_of_[node.first_output]].overwrites = buffer;
    return;
  }
}

Index MemoryPlan::place(std::span<const Index> bytes, std::span<Index> offsets) const {
  Index total = 0;
  FreeSpace space;
  auto dying = by_death_.begin();
  for (int next = 0; next < std::ssize(buffers_); ++next) {
    for (; buffers_[*dying].last_block < buffers_[next].first_block; ++dying) {
      const int successor = buffers_[*dying].overwritten_by;
      if (successor != kAbsent && bytes[successor] > 0) continue;
      space.give_back(offsets[*dying], round_up(bytes[*dying], kMemoryAlignment));
    }
    const int overwritten = buffers_[next].overwrites;
    offsets[next] = overwritten != kAbsent ? offsets[overwritten]
                                           : space.take(round_up(bytes[next], kMemoryAlignment));
    total = std::max(total, offsets[next] + bytes[next]);
  }
  return total;
}

}  // namespace troupe
