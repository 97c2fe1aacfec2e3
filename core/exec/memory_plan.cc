#include "core/exec/memory_plan.h"

#include <algorithm>

namespace troupe {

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
  if (!same_step || block != buffer.first_block) buffer.per_step = false;
}

Index MemoryPlan::place(std::span<const Index> bytes, std::span<Index> offsets) {
  Index total = 0;
  alive_.clear();
  for (int next = 0; next < std::ssize(buffers_); ++next) {
    std::erase_if(
        alive_, [&](int other) { return buffers_[other].last_block < buffers_[next].first_block; });
    // The lowest gap that fits.
    Index offset = 0;
    auto above = alive_.begin();
    for (; above != alive_.end() && offsets[*above] < offset + bytes[next]; ++above) {
      offset = round_up(offsets[*above] + bytes[*above], kMemoryAlignment);
    }
    alive_.insert(above, next);
    offsets[next] = offset;
    total = std::max(total, offset + bytes[next]);
  }
  return total;
}

}  // namespace troupe
