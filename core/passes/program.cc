#include "core/passes/program.h"

#include <algorithm>
#include <numeric>

#include "core/passes/fuse.h"

namespace troupe {
namespace {

Program::Instruction instruction_of(const Graph& graph, NodeId id) {
  const Graph::Node& node = graph.node(id);
  std::vector<ValueId> out(node.output_count);
  std::iota(out.begin(), out.end(), node.first_output);
  return {node.op, {graph.inputs(id).begin(), graph.inputs(id).end()}, std::move(out)};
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

Program lower(const Graph& graph, std::span<const Value> outputs, Order order) {
  Program program;
  for (const Block& found : hoist(graph, outputs)) {
    Program::Block& block = program.blocks.emplace_back(Program::Block{.loop = found.loop});
    for (const NodeId id : found.nodes) block.instructions.push_back(instruction_of(graph, id));
  }
  fuse_elementwise(graph, outputs, program);
  if (order == Order::kBreadthFirst) {
    put_in_earliest_stages(graph, program.blocks);
  } else {
    for (int stage = 0; Program::Block & block : program.blocks) block.stage = stage++;
  }
  return program;
}

}  // namespace troupe
