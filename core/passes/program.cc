#include "core/passes/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/passes/fuse.h"

namespace troupe {
namespace {

/// The lists of values are copied, since the graph's move when it grows.
Program unfused(const Graph& graph, std::span<const Value> outputs) {
  std::size_t count = graph.value_count();
  for (NodeId id = 0; id < graph.node_count(); ++id) count += graph.inputs(id).size();
  Program program;
  std::vector<ValueId>& values = program.value_lists.emplace_back(count);
  std::iota(values.begin(), values.begin() + graph.value_count(), 0);
  auto next = values.begin() + graph.value_count();

  const std::vector<Block> blocks = hoist(graph, outputs);
  program.blocks.reserve(blocks.size());
  for (const auto& [nodes, loop] : blocks) {
    Program::Block& block = program.blocks.emplace_back(Program::Block{.loop = loop});
    for (const NodeId id : nodes) {
      const Graph::Node& node = graph.node(id);
      const auto first = std::exchange(next, std::ranges::copy(graph.inputs(id), next).out);
      block.instructions.push_back(
          {node.op.get(),
           {first, next},
           std::span(values).subspan(node.first_output, node.output_count)});
    }
  }
  return program;
}

void put_in_earliest_stages(const Graph& graph, std::vector<Program::Block>& blocks) {
  std::vector<int> first_stage_with(graph.value_count());
  for (Program::Block& block : blocks) {
    block.stage = 0;
    for (const Program::Instruction& instruction : block.instructions) {
      for (const ValueId input : instruction.in) {
        block.stage = std::max(block.stage, first_stage_with[input]);
      }
    }
    // A window costs nothing, so its readers need not wait for a stage more.
    const bool is_window = !block.loop && block.instructions.front().op->window(0);
    for (const Program::Instruction& instruction : block.instructions) {
      for (const ValueId output : instruction.out) {
        first_stage_with[output] = block.stage + (is_window ? 0 : 1);
      }
    }
  }
  // Within a stage, ops of a kind lie together, after the windows.
  std::ranges::stable_sort(blocks, {}, [](const Program::Block& block) {
    const Op& op = *block.instructions.front().op;
    const bool is_window = !block.loop && op.window(0);
    return std::pair(block.stage, is_window ? "" : op.name());
  });
}

}  // namespace

Program lower(const Graph& graph, std::span<const Value> outputs, Order order, Runs runs) {
  Program program = unfused(graph, outputs);
  if (runs == Runs::kMany) fuse_elementwise(graph, outputs, program);
  if (order == Order::kBreadthFirst) {
    put_in_earliest_stages(graph, program.blocks);
  } else {
    for (int stage = 0; Program::Block & block : program.blocks) block.stage = stage++;
  }
  return program;
}

}  // namespace troupe
