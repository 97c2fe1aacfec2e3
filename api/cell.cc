// A built-in cell is traced once by the builder that configs use, and each step replays its nodes.

#include <troupe/cells.h>

#include "api/recording.h"
#include "core/graph/op.h"
#include "core/nn/cells.h"

namespace troupe::api {

using detail::Access;
using detail::blame;
using detail::Recording;

class detail::CellProgram {
 public:
  /// `in` is the input and the states before a step, and `out` the states after it.
  CellProgram(const std::shared_ptr<ModelState>& model, std::span<const Value> in,
              std::span<const Value> out)
      : hidden_(out.front().type().width), slot_count_(std::ssize(in)) {
    const troupe::Graph& graph = in.front().graph();
    std::map<ValueId, Index> slots;
    for (const Value given : in) slots.emplace(given.id(), std::ssize(slots));
    const std::vector<bool> needed = graph.ancestors(out);
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      const troupe::Graph::Node& node = graph.node(id);
      if (!needed[id] || slots.contains(node.first_output)) continue;
      Instruction& instruction = instructions_.emplace_back();
      for (const ValueId input : graph.inputs(id)) instruction.inputs.push_back(slots.at(input));
      if (node.op) {
        describe(graph, id, instruction);
      } else {
        instruction.parameter = Access::parameter(
            model, model->registry().index_of(graph.leaf_name(node.first_output)));
      }
      instruction.outputs = node.output_count;
      for (int output = 0; output < node.output_count; ++output) {
        slots[node.first_output + output] = slot_count_++;
      }
    }
    for (const Value state : out) results_.push_back(slots.at(state.id()));
  }

  [[nodiscard]] bool has_c() const { return results_.size() == 2; }

  [[nodiscard]] Cell::State start(const std::shared_ptr<Recording>& graph) const {
    const auto zeros = [&] { return Access::expr(graph, graph->zeros(hidden_)); };
    return {zeros(), has_c() ? zeros() : Expr()};
  }

  [[nodiscard]] Cell::State step(const Cell::State& state, const Operand& x) const {
    const std::shared_ptr<Recording>& graph = Recording::of(state.h);
    std::vector<Trace::Ref> slots;
    slots.reserve(slot_count_);
    slots = {graph->ref(x), graph->ref(state.h)};
    if (has_c()) slots.push_back(graph->ref(state.c));
    for (const Instruction& instruction : instructions_) replay(instruction, *graph, slots);
    return {Access::expr(graph, slots[results_[0]]),
            has_c() ? Access::expr(graph, slots[results_[1]]) : Expr()};
  }

 private:
  /// A parameter, a split of one by rows, or a call. Each output takes the next slot.
  struct Instruction {
    Parameter parameter;
    std::vector<std::pair<Index, Index>> row_ranges;
    RecipePtr recipe;
    std::vector<Index> inputs;  ///< Slots.
    int outputs = 0;
  };

  static void describe(const troupe::Graph& graph, NodeId id, Instruction& instruction) {
    const troupe::Graph::Node& node = graph.node(id);
    const auto layout_of = [&](ValueId value) { return graph.layout(graph.type(value).layout); };
    if (node.op->window(0)) {
      for (int output = 0; output < node.output_count; ++output) {
        instruction.row_ranges.emplace_back(node.op->window(output).value_or(Window()).first_row,
                                            layout_of(node.first_output + output).rows);
      }
      return;
    }
    std::vector<Recipe::Role> roles;
    for (const ValueId input : graph.inputs(id)) {
      roles.push_back(layout_of(input).has_known_rows() ? Recipe::Role::kShared
                                                        : Recipe::Role::kRows);
    }
    instruction.recipe = recipe_of(node.op, std::move(roles));
  }

  static void replay(const Instruction& instruction, Recording& graph,
                     std::vector<Trace::Ref>& slots) {
    if (instruction.inputs.empty()) return slots.push_back(graph.leaf(instruction.parameter));
    for (const auto& [first, count] : instruction.row_ranges) {
      slots.push_back(slots[instruction.inputs.front()].slice(first, count));
    }
    if (!instruction.recipe) return;
    std::array<Trace::Ref, 3> operands;
    for (std::size_t at = 0; const Index slot : instruction.inputs) operands.at(at++) = slots[slot];
    Trace::Ref result = graph.trace().add(
        instruction.recipe, {.operands = std::span(operands).first(instruction.inputs.size())});
    for (; result.output < instruction.outputs; ++result.output) slots.push_back(result);
  }

  Index hidden_;
  Index slot_count_;
  std::vector<Instruction> instructions_;
  std::vector<Index> results_;
};

static_assert(static_cast<int>(CellKind::kBasicGru) == static_cast<int>(nn::CellKind::kBasicGru));

Cell::Cell(Model& model, const std::string& name, Index input, Index hidden,
           const CellOptions& options, Where where) {
  const nn::CellOptions own{static_cast<nn::CellKind>(options.kind), hidden,
                            static_cast<troupe::Activation>(options.gate_activation),
                            static_cast<troupe::Activation>(options.cell_activation),
                            options.forget_bias};
  const std::shared_ptr<detail::ModelState>& state = Access::state(model);
  std::vector<Value> in;
  std::vector<Value> out;
  const auto trace_step = [&](ParameterRegistry& registry) {
    troupe::Graph& graph = registry.graph();
    const Type row{.dtype = state->dtype(), .layout = graph.examples_layout(), .width = hidden};
    in.push_back(graph.leaf("x", row.with_width(input)));
    while (std::ssize(in) <= own.state_count()) in.push_back(graph.leaf("state", row));
    nn::Scope scope(registry, name, state->dtype());
    const nn::Cell cell = nn::make_cell(scope, own, input, options.suffix);
    out = cell(in[0], std::span(in).subspan(1));
  };
  blame(where, [&] {
    if (input < 1 || hidden < 1) {
      throw InputError("a cell needs sizes of at least 1, got {} and {}", input, hidden);
    }
    detail::check_at_most("a cell's size", std::max(input, hidden));
    state->declare(trace_step);
  });
  program_ = std::make_shared<detail::CellProgram>(state, in, out);
}

Cell::State Cell::start(Graph& graph, Where where) const {
  return blame(where, [&] { return program_->start(Access::state(graph)); });
}

Cell::State Cell::step(const State& state, const Operand& x) const {
  return blame(Access::where(x), [&] { return program_->step(state, x); });
}

std::vector<Expr> Cell::run(const std::vector<Expr>& inputs, bool reverse, Where where) const {
  if (inputs.empty()) return {};
  return blame(where, [&] {
    std::vector<Expr> outputs(inputs.size());
    State state = program_->start(Recording::of(inputs.front()));
    for (std::size_t count = 0; count < inputs.size(); ++count) {
      const std::size_t at = reverse ? inputs.size() - 1 - count : count;
      state = program_->step(state, inputs[at]);
      outputs[at] = state.h;
    }
    return outputs;
  });
}

}  // namespace troupe::api
