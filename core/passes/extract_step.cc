#include "core/passes/extract_step.h"

#include <algorithm>
#include <map>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

class StepExtractor {
 public:
  explicit StepExtractor(Value output) : graph_(output.graph()), positions_(output.type().layout) {
    step_.hypotheses = graph_.nested_layout("hypotheses", check_sequences(graph_, output.type()));
    step_.parents =
        graph_.leaf("parents", {.dtype = DType::kInt64, .layout = step_.hypotheses, .width = 1});
    const std::vector<bool> needed = graph_.ancestors(std::span(&output, 1));
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      if (needed[id]) visit(id);
    }
    for (StepFunction::State& state : step_.states) state.after = counterpart(state.after.id());
    step_.output = counterpart(output.id());
  }

  StepFunction take() { return std::move(step_); }

 private:
  [[nodiscard]] bool has_positions(ValueId value) const {
    const LayoutId layout = graph_.type(value).layout;
    return layout == positions_ || graph_.layout(layout).unpacked == positions_;
  }

  /// Whether it has a sequence for each position, such as the tags of each item in a history.
  [[nodiscard]] bool is_within_positions(ValueId value) const {
    const LayoutInfo& own = graph_.layout(graph_.type(value).layout);
    const LayoutInfo& info = own.unpacked == LayoutId::kNone ? own : graph_.layout(own.unpacked);
    return info.origin == LayoutInfo::Origin::kNested && info.parent == positions_;
  }

  void visit(NodeId id) {
    const Graph::Node node = graph_.node(id);
    const std::vector<ValueId> inputs(graph_.inputs(id).begin(), graph_.inputs(id).end());
    const Value first(graph_, node.first_output);
    if (node.op) check_causal(node, inputs);
    if (!has_positions(first.id())) return;

    if (!node.op) {
      step_.inputs.push_back(
          {first, add_leaf(graph_.leaf_name(first.id()), first, step_.hypotheses)});
    } else if (std::ranges::any_of(inputs, [&](ValueId one) { return is_within_positions(one); })) {
      step_.inputs.push_back({first, add_leaf("a summary", first, step_.hypotheses)});
    } else if (node.op->carries()) {
      const Value before = graph_.leaf("a state", first.type().with_layout(step_before_));
      counterparts_[first.id()] = ops::lookup(before, step_.parents);
      // The next value may come later, so it is exchanged for its counterpart at the end.
      step_.states.push_back({.start = inputs.size() == 2 ? Value(graph_, inputs[1]) : Value(),
                              .before = before,
                              .after = {graph_, inputs[0]}});
    } else if (node.op->only_reorders()) {
      counterparts_[first.id()] = counterpart(inputs[0]);
    } else {
      apply_again(node, inputs);
    }
  }

  void check_causal(const Graph::Node& node, std::span<const ValueId> inputs) const {
    const bool keeps_positions = has_positions(node.first_output);
    if (keeps_positions && node.op->carries() &&
        graph_.layout(graph_.type(node.first_output).layout).reversed) {
      throw InputError(
          "a position cannot depend on later ones, as it does through a backward recurrence");
    }
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (!has_positions(inputs[index]) || (keeps_positions && !node.op->reads_other_rows(index))) {
        continue;
      }
      throw InputError("a position cannot depend on later ones, as it does through {} over {}",
                       node.op->name(), graph_.describe(graph_.type(inputs[index])));
    }
  }

  void apply_again(const Graph::Node& node, std::span<const ValueId> inputs) {
    std::vector<Value> operands;
    for (const ValueId input : inputs) operands.push_back(counterpart(input));
    const std::shared_ptr<const Op> moved = node.op->for_layout(step_.hypotheses);
    ValueId original = node.first_output;
    for (const Value output : graph_.add(moved ? moved : node.op, operands)) {
      if (output.type().layout != step_.hypotheses) {
        throw InputError("{} cannot be run one position at a time", node.op->name());
      }
      counterparts_[original++] = output;
    }
  }

  Value counterpart(ValueId id) {
    if (const auto found = counterparts_.find(id); found != counterparts_.end()) {
      return found->second;
    }
    const Value whole(graph_, id);
    // Parameters, and what follows from them alone, are shared as they are.
    if (graph_.layout(whole.type().layout).has_known_rows()) return whole;
    step_.statics.push_back({whole, add_leaf("a static input", whole, whole.type().layout)});
    return step_.statics.back().leaf;
  }

  Value add_leaf(std::string name, Value original, LayoutId layout) {
    return counterparts_[original.id()] =
               graph_.leaf(std::move(name), original.type().with_layout(layout));
  }

  Graph& graph_;
  LayoutId positions_;
  LayoutId step_before_ = graph_.derived_layout("the step before");
  StepFunction step_;
  std::map<ValueId, Value> counterparts_;
};

}  // namespace

std::vector<Value> StepFunction::preamble() const {
  std::vector<Value> values;
  for (const Link& link : statics) values.push_back(link.whole);
  for (const State& state : states) {
    if (state.start) values.push_back(state.start);
  }
  return values;
}

StepFunction extract_step(Value output) { return StepExtractor(output).take(); }

}  // namespace troupe
