#include "core/passes/extract_step.h"

#include <algorithm>
#include <map>

#include "core/graph/op.h"
#include "core/ops/cached.h"
#include "core/ops/checks.h"
#include "core/ops/convolution.h"
#include "core/ops/ops.h"
#include "core/ops/positions.h"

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
    if (has_positions(first.id()) && replace_by_cached_form(first, inputs)) return;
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

  /// For the ops that read no position but their own and earlier ones. Returns false for others.
  bool replace_by_cached_form(Value whole, std::span<const ValueId> inputs) {
    Value form;
    if (const auto* op = graph_.op_of<ops::Positions>(whole)) {
      if (!step_.positions) step_.positions = graph_.leaf("positions", step_.parents.type());
      Index& most = step_.most_positions;
      if (op->limit > 0) most = most == 0 ? op->limit : std::min(most, op->limit);
      form = step_.positions;
    } else if (const auto* attention = graph_.op_of<ops::MultiHeadAttention>(whole)) {
      if (!has_positions(inputs[1])) return false;
      if (!attention->pattern.causal) refuse_to_look_ahead("attention");
      const StepFunction::Cache keys = add_cache(inputs[1]);
      const StepFunction::Cache values = add_cache(inputs[2]);
      form = apply<ops::CachedAttention>(
          {counterpart(inputs[0]), keys.now, values.now, keys.past, values.past, step_.ancestors},
          attention->pattern);
    } else if (const auto* unfold = graph_.op_of<ops::Unfold>(whole)) {
      form = cached_taps(unfold->taps, inputs[0]);
    }
    if (form) counterparts_[whole.id()] = form;
    return static_cast<bool>(form);
  }

  Value cached_taps(ops::Taps taps, ValueId x) {
    if (taps.before() != taps.span()) refuse_to_look_ahead("a convolution");
    if (taps.count == 1) return counterpart(x);
    const StepFunction::Cache cache = add_cache(x);
    std::vector<Value> rows;
    for (Index distance = taps.span(); distance > 0; distance -= taps.dilation) {
      rows.push_back(apply<ops::Earlier>({cache.past, step_.ancestors}, distance));
    }
    rows.push_back(cache.now);
    return ops::concat(rows);
  }

  [[noreturn]] static void refuse_to_look_ahead(std::string_view layer) {
    throw InputError(
        "a position cannot depend on later ones, as it does through {} without `causal: true`",
        layer);
  }

  StepFunction::Cache add_cache(ValueId whole) {
    if (!step_.ancestors) {
      const LayoutId layout = graph_.nested_layout("ancestors", step_.hypotheses);
      step_.ancestors = graph_.leaf("ancestors", step_.parents.type().with_layout(layout));
    }
    const Value past = graph_.leaf("a cache", graph_.type(whole).with_layout(earlier_steps_));
    return step_.caches.emplace_back(past, counterpart(whole));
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
  LayoutId earlier_steps_ = graph_.derived_layout("the earlier steps");
  StepFunction step_;
  std::map<ValueId, Value> counterparts_;
};

}  // namespace

std::vector<Value> StepFunction::results() const {
  std::vector<Value> values{output};
  for (const State& state : states) values.push_back(state.after);
  for (const Cache& cache : caches) values.push_back(cache.now);
  return values;
}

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
