#include "core/passes/fuse.h"

#include <algorithm>
#include <limits>
#include <map>

#include "core/ops/concat.h"
#include "core/ops/elementwise.h"

namespace troupe {
namespace {

using Instruction = Program::Instruction;

/// Larger groups would outgrow the first-level cache, and a GPU's registers.
constexpr std::size_t kMostMembers = 32;
constexpr std::size_t kMostJoinedParts = 8;
constexpr int kNever = std::numeric_limits<int>::max();

/// Instructions that will become one, in the place of the last of them.
struct Group {
  std::vector<int> members;  ///< Their positions, rising.
  Index width = 0;           ///< Of a block.
};

/// A position counts the instructions of all blocks, in order.
class Fuser {
 public:
  Fuser(const Graph& graph, std::span<const Value> outputs, Program& program)
      : graph_(graph),
        program_(program),
        producer_(graph.value_count(), kAbsent),
        readers_(graph.value_count()),
        uses_(graph.value_count()) {
    for (int block = 0; Program::Block & each : program.blocks) {
      ++block;
      for (Instruction& instruction : each.instructions) add(instruction, each.loop ? block : 0);
    }
    for (const Value output : outputs) ++uses_[output.id()];
  }

  /// Leaves an instruction that is gone without an op.
  void run() {
    for (int position = 0; position < std::ssize(all_); ++position) gather(position);
    // From the end, so that what one leaves unread is seen by those before it.
    for (int position = static_cast<int>(all_.size()) - 1; position >= 0; --position) {
      if (!groups_[position].members.empty()) {
        replace(groups_[position]);
      } else if (group_of_[position] == kAbsent && is_unread(*all_[position])) {
        remove(*all_[position]);
      }
    }
  }

 private:
  void add(Instruction& instruction, int loop) {
    const auto position = static_cast<int>(all_.size());
    all_.push_back(&instruction);
    loop_of_.push_back(loop);
    group_of_.push_back(kAbsent);
    groups_.emplace_back();
    for (const ValueId output : instruction.out) producer_[output] = position;
    for (const ValueId input : instruction.in) {
      ++uses_[input];
      // What a carry reads from later in its own loop is of the time step before.
      if (producer_[input] != kAbsent) readers_[input].push_back(position);
    }
  }

  /// 0 for an instruction that is not element-wise.
  [[nodiscard]] Index block_width(const Instruction& instruction) const {
    const auto width_of = [&](ValueId value) { return graph_.type(value).width; };
    if (const auto* op = dynamic_cast<const ops::Elementwise*>(instruction.op)) {
      return width_of(instruction.out[0]) / op->output_blocks[0];
    }
    const auto* concat = dynamic_cast<const ops::Concat*>(instruction.op);
    if (concat == nullptr || concat->axis != ops::Axis::kColumns) return 0;
    const auto [least, most] = std::ranges::minmax(instruction.in, {}, width_of);
    const bool is_even = width_of(least) == width_of(most);
    return is_even && instruction.in.size() <= kMostJoinedParts ? width_of(least) : 0;
  }

  /// Starts a group, and takes in those of its inputs that nothing else is waiting for.
  void gather(int position) {
    const Instruction& instruction = *all_[position];
    const Index width = block_width(instruction);
    if (width == 0) return;
    Group& group = groups_[position] = {{position}, width};
    group_of_[position] = position;
    const LayoutId layout = graph_.type(instruction.out[0]).layout;
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const ValueId input : instruction.in) {
        const int source = producer_[input] == kAbsent ? kAbsent : group_of_[producer_[input]];
        if (source == kAbsent || source == position) continue;
        Group& earlier = groups_[source];
        if (earlier.width != width || graph_.type(input).layout != layout ||
            loop_of_[source] != loop_of_[position] ||
            first_other_reader(source, position) < position ||
            earlier.members.size() + group.members.size() > kMostMembers) {
          continue;
        }
        for (const int member : std::exchange(earlier.members, {})) {
          group_of_[member] = position;
          group.members.push_back(member);
        }
        has_grown = true;
      }
    }
    std::ranges::sort(group.members);
  }

  /// Of the results of a group, in neither it nor `other`.
  [[nodiscard]] int first_other_reader(int group, int other) const {
    int first = kNever;
    for (const int member : groups_[group].members) {
      for (const ValueId output : all_[member]->out) {
        const auto reader = std::ranges::find_if(readers_[output], [&](int position) {
          return group_of_[position] != group && group_of_[position] != other;
        });
        if (reader != readers_[output].end()) first = std::min(first, *reader);
      }
    }
    return first;
  }

  [[nodiscard]] const ops::Constant* constant_of(ValueId value) const {
    return dynamic_cast<const ops::Constant*>(graph_.node(graph_.producer(value)).op.get());
  }

  [[nodiscard]] bool is_unread(const Instruction& instruction) const {
    return std::ranges::all_of(instruction.out, [&](ValueId value) { return uses_[value] == 0; });
  }

  void remove(Instruction& instruction) {
    for (const ValueId input : instruction.in) --uses_[input];
    instruction = {};
  }

  /// In a profile, a cell's gates or a long formula keep their name.
  [[nodiscard]] std::string_view name_of(const Group& group) const {
    constexpr std::size_t kLong = 10;
    for (const int member : group.members) {
      const auto* op = dynamic_cast<const ops::Elementwise*>(all_[member]->op);
      if (op != nullptr && op->function.instructions.size() > kLong) return op->name();
    }
    return group.members.size() == 1 ? all_[group.members.front()]->op->name() : "fused";
  }

  void replace(const Group& group) {
    Instruction& last = *all_[group.members.back()];
    if (group.members.size() == 1 && typeid(*last.op) != typeid(ops::Concat) &&
        std::ranges::all_of(last.out, [&](ValueId value) { return uses_[value] > 0; }) &&
        std::ranges::none_of(last.in, [&](ValueId value) { return constant_of(value); })) {
      return;
    }
    const std::string name(name_of(group));
    expr::Trace trace;
    std::map<ValueId, expr::Exprs> blocks;
    std::vector<ValueId> given;
    std::vector<ValueId> made;
    for (const int member : group.members) {
      record(*all_[member], trace, blocks, given);
      made.insert(made.end(), all_[member]->out.begin(), all_[member]->out.end());
      remove(*all_[member]);
    }
    std::erase_if(made, [&](ValueId value) { return uses_[value] == 0; });
    if (made.empty()) return;

    ops::Elementwise::Blocks out;
    expr::Exprs results;
    for (const ValueId value : made) {
      out.push_back(blocks[value]);
      results.insert(results.end(), out.back().begin(), out.back().end());
    }
    const std::vector<bool> is_needed = trace.needed({}, results);
    std::erase_if(given, [&](ValueId value) {
      return std::ranges::none_of(blocks[value],
                                  [&](expr::Expr one) { return is_needed[one.place]; });
    });
    ops::Elementwise::Blocks in;
    for (const ValueId value : given) {
      in.push_back(blocks[value]);
      ++uses_[value];
    }
    auto op = std::make_shared<ops::Elementwise>();
    op->define(name, trace, in, out);
    const std::span<const ValueId> reads = program_.value_lists.emplace_back(std::move(given));
    last = {op.get(), reads, program_.value_lists.emplace_back(std::move(made))};
    program_.fused_ops.push_back(std::move(op));
  }

  /// Adds the blocks of a member's results, and of its inputs that come from outside the group.
  void record(const Instruction& member, expr::Trace& trace, std::map<ValueId, expr::Exprs>& blocks,
              std::vector<ValueId>& given) const {
    const auto* op = dynamic_cast<const ops::Elementwise*>(member.op);
    expr::Exprs operands;
    for (std::size_t at = 0; at < member.in.size(); ++at) {
      const ValueId input = member.in[at];
      const int count = op == nullptr ? 1 : op->input_blocks[at];
      expr::Exprs& own = blocks[input];
      if (const ops::Constant* constant = constant_of(input)) {
        own.assign(count, trace.constant(constant->value));
      } else if (own.empty()) {
        own = trace.inputs(count);
        given.push_back(input);
      }
      operands.insert(operands.end(), own.begin(), own.end());
    }
    if (op == nullptr) {
      blocks[member.out[0]] = operands;
      return;
    }
    const expr::Exprs results = trace.call(op->function, operands);
    auto next = results.begin();
    for (std::size_t at = 0; at < member.out.size(); next += op->output_blocks[at++]) {
      blocks[member.out[at]].assign(next, next + op->output_blocks[at]);
    }
  }

  const Graph& graph_;
  Program& program_;
  // By position.
  std::vector<Instruction*> all_;
  std::vector<int> loop_of_;   ///< 0 outside the loops.
  std::vector<int> group_of_;  ///< The position of the group's last member.
  std::vector<Group> groups_;
  // By value.
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;  ///< Rising.
  std::vector<int> uses_;
};

}  // namespace

void fuse_elementwise(const Graph& graph, std::span<const Value> outputs, Program& program) {
  Fuser(graph, outputs, program).run();
  for (Program::Block& block : program.blocks) {
    std::erase_if(block.instructions, [](const Instruction& one) { return one.op == nullptr; });
  }
  std::erase_if(program.blocks, [](const Program::Block& one) { return one.instructions.empty(); });
}

}  // namespace troupe
