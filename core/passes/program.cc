#include "core/passes/program.h"

#include <algorithm>
#include <map>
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
}

/// What its time depends on.
std::string work_of(const Graph& graph, const Program::Block& block) {
  std::string work;
  for (const auto& [op, in, out] : block.instructions) {
    work += op->name();
    for (const ValueId value : out) work += fmt::format(" {}", graph.type(value).width);
    for (const ValueId value : in) {
      const Type type = graph.type(value);
      const LayoutInfo& info = graph.layout(type.layout);
      const LayoutId rows = info.unpacked == LayoutId::kNone ? type.layout : info.unpacked;
      work += info.has_known_rows() ? fmt::format(" {}x{}", info.rows, type.width)
                                    : fmt::format(" #{}x{}", static_cast<int>(rows), type.width);
    }
  }
  return work;
}

/// Returns whether a loop is among them.
bool find_twins(const Graph& graph, std::vector<Program::Block>& blocks) {
  std::map<std::pair<int, std::string>, Program::Block*> single;
  bool has_loops = false;
  for (Program::Block& block : blocks) {
    Program::Block*& twin = single[{block.stage, work_of(graph, block)}];
    if (twin != nullptr) {
      twin->side = 0;
      block.side = 1;
      has_loops |= block.loop.has_value();
    }
    twin = twin == nullptr ? &block : nullptr;
  }
  return has_loops;
}

/// Within a stage, ops of a kind lie together, after the windows.
void sort_by_stage(std::vector<Program::Block>& blocks) {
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
  if (order != Order::kDepthFirst) put_in_earliest_stages(graph, program.blocks);
  if (order == Order::kBreadthFirst ||
      (order == Order::kSideBySide && find_twins(graph, program.blocks))) {
    sort_by_stage(program.blocks);
  } else {
    for (int stage = 0; Program::Block & block : program.blocks) {
      block.stage = stage++;
      block.side = kAbsent;
    }
  }
  return program;
}

}  // namespace troupe
