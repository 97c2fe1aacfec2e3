#include "core/passes/loop_body.h"

#include <algorithm>
#include <map>

#include "core/ops/concat.h"
#include "core/ops/elementwise.h"
#include "core/ops/matmul.h"

namespace troupe {
namespace {

using Columns = LoopBody::Columns;

const expr::Function& identity_function() {
  static const expr::Function function = [] {
    expr::Trace trace;
    const expr::Exprs x = trace.inputs(1);
    return trace.function(x, x);
  }();
  return function;
}

class LoopDescriber {
 public:
  LoopDescriber(const Graph& graph, const Program::Block& loop) : graph_(graph) {
    body().dtype = graph.type(loop.instructions.front().out[0]).dtype;
    for (const Program::Instruction& instruction : loop.instructions) {
      if (body().lacks.empty()) add(instruction);
    }
    for (auto state = body().states.begin(); const ValueId next : next_values_) {
      if (!body().lacks.empty()) break;
      // The states change one after another, so none may be read for another's sake.
      state->next = columns_of(next);
      const int source = state->next.value;
      if (is_state(source) || body().values[source].is_given) state->next = {copy_of(next)};
      ++state;
    }
  }

  /// The loop writes the value to memory, if it makes it.
  void keep(ValueId value) {
    const auto found = columns_.find(value);
    if (found == columns_.end()) return;
    LoopBody::Value& whole = body().values[found->second.value];
    whole.is_kept = !whole.is_given;
  }

  DescribedLoop take() {
    for (std::size_t at = 0; at < body().values.size(); ++at) {
      if (!body().values[at].is_given && !body().values[at].is_kept) result_.values[at] = kAbsent;
    }
    return std::move(result_);
  }

 private:
  LoopBody& body() { return result_.body; }
  [[nodiscard]] Index width_of(ValueId value) const { return graph_.type(value).width; }

  void add(const Program::Instruction& instruction) {
    const Op* op = instruction.op;
    const std::span<const ValueId> in = instruction.in;
    if (op->carries()) {
      body().states.push_back({.value = make(instruction.out[0])});
      if (in.size() == 2) body().states.back().initial = columns_of(in[1]).value;
      next_values_.push_back(in[0]);
      body().is_backward = op->carries() == Direction::kBackward;
    } else if (op->window(0)) {
      const Columns whole = columns_of(in[0]);
      for (int part = 0; const ValueId window : instruction.out) {
        columns_[window] = {whole.value,
                            whole.first + op->window(part++).value_or(Window()).first_col};
      }
    } else if (const auto* elementwise = dynamic_cast<const ops::Elementwise*>(op)) {
      add_map(*elementwise, instruction);
    } else if (const auto* product = dynamic_cast<const ops::MatMul*>(op)) {
      const int x = whole_of(in[0]);
      body().work.emplace_back(
          LoopBody::Product{x, columns_of(in[1]).value, product->transposed,
                            in.size() == 3 ? std::optional(columns_of(in[2])) : std::nullopt,
                            make(instruction.out[0])});
    } else if (dynamic_cast<const ops::Concat*>(op) != nullptr) {
      for (Columns to{make(instruction.out[0])}; const ValueId part : in) {
        add_copy(part, to);
        to.first += width_of(part);
      }
    } else {
      // A gradient's op is named after the op that the user knows.
      body().lacks = op->name().substr(0, op->name().find('_'));
    }
  }

  void add_map(const ops::Elementwise& op, const Program::Instruction& instruction) {
    LoopBody::Map map{&op.function, width_of(instruction.out[0]) / op.output_blocks[0]};
    for (auto count = op.input_blocks.begin(); const ValueId input : instruction.in) {
      const Columns whole = columns_of(input);
      for (Index block = 0; block < *count; ++block) {
        map.in.push_back(
            {whole.value, whole.first + block * map.width, width_of(input) < map.width});
      }
      ++count;
    }
    for (const ValueId output : instruction.out) {
      const int value = make(output);
      for (Index first = 0; first < width_of(output); first += map.width) {
        map.out.push_back({value, first});
      }
    }
    body().work.emplace_back(std::move(map));
  }

  int add_value(ValueId value, bool is_given) {
    body().values.push_back({.width = width_of(value), .is_given = is_given});
    result_.values.push_back(value);
    return static_cast<int>(result_.values.size()) - 1;
  }

  int make(ValueId value) { return (columns_[value] = {add_value(value, false)}).value; }

  /// A value that the loop has not made is given.
  Columns columns_of(ValueId value) {
    if (!columns_.contains(value)) columns_[value] = {add_value(value, true)};
    return columns_[value];
  }

  void add_copy(ValueId from, Columns to) {
    body().work.emplace_back(
        LoopBody::Map{&identity_function(), width_of(from), {columns_of(from)}, {to}});
  }

  int copy_of(ValueId value) {
    const int copy = add_value(value, false);
    add_copy(value, {copy});
    return copy;
  }

  /// As all of a value that the loop makes.
  int whole_of(ValueId value) {
    const int number = columns_of(value).value;
    const LoopBody::Value& whole = body().values[number];
    return !whole.is_given && whole.width == width_of(value) ? number : copy_of(value);
  }

  bool is_state(int value) {
    return std::ranges::count(body().states, value, &LoopBody::State::value) > 0;
  }

  const Graph& graph_;
  DescribedLoop result_;
  std::map<ValueId, Columns> columns_;
  std::vector<ValueId> next_values_;  ///< By state.
};

}  // namespace

DescribedLoop describe_loop(const Graph& graph, std::span<const Value> outputs,
                            const Program& program, const Program::Block& loop) {
  LoopDescriber describer(graph, loop);
  for (const Value output : outputs) describer.keep(output.id());
  for (const Program::Block& block : program.blocks) {
    if (&block == &loop) continue;
    for (const Program::Instruction& instruction : block.instructions) {
      for (const ValueId input : instruction.in) describer.keep(input);
    }
  }
  return describer.take();
}

}  // namespace troupe
