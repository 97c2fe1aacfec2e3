#include "core/export/onnx_decoder.h"

#include <algorithm>
#include <set>

#include "core/export/onnx_interface.h"
#include "core/ops/ops.h"

namespace troupe::onnx {
namespace {

Name state_name(std::size_t number) { return fmt::format("state_{}", number); }
Name context_name(std::size_t number) { return fmt::format("context_{}", number); }

bool has_sequences(Value value) { return value.graph().layout(value.type().layout).depth > 0; }

/// Whether the value can be computed before anything has been generated.
bool precedes_search(const StepFunction& step, Value value) {
  const Graph& graph = value.graph();
  const std::vector<bool> read = graph.ancestors(std::span(&value, 1));
  const LayoutId positions = step.inputs.front().whole.type().layout;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (read[id] && graph.type(graph.node(id).first_output).layout == positions) return false;
  }
  return true;
}

// To a user, a cache is one more state, [batch, beam, steps, width], and the position is the last.

Name cache_name(const StepFunction& step, std::size_t number) {
  return state_name(step.states.size() + number);
}
Name position_name(const StepFunction& step) { return cache_name(step, step.caches.size()); }

/// Adds the caches as inputs, and binds each to the rows of the hypotheses' parents.
void add_caches(const StepFunction& step, OnnxGraph& onnx, Lowering& lowering,
                const Name& parents) {
  for (std::size_t at = 0; at < step.caches.size(); ++at) {
    const Value past = step.caches[at].past;
    const Name given = onnx.add_input(cache_name(step, at), FLOAT,
                                      {"batch", "beam_before", "steps", past.type().width});
    const Name rows = onnx.op("Mul", {onnx.size(given, 0), onnx.size(given, 1)});
    const Name shape = onnx.concat({rows, onnx.op("Shape", {given}, {{"start", Index{2}}})}, 0);
    const Name flat = onnx.op("Reshape", {given, shape}, {{"allowzero", Index{1}}});
    lowering.bind(past, onnx.op("Gather", {flat, parents}));
  }
}

void give_caches(const StepFunction& step, OnnxGraph& onnx, Lowering& lowering) {
  for (std::size_t at = 0; at < step.caches.size(); ++at) {
    const auto [past, now] = step.caches[at];
    const Index width = past.type().width;
    const Name all = onnx.concat({lowering(past), onnx.unsqueeze(lowering(now), 1)}, 1);
    const Name shape =
        onnx.concat({lowering.level(step.hypotheses).sizes, onnx.ints({-1, width})}, 0);
    onnx.add_output("next_" + cache_name(step, at), onnx.op("Reshape", {all, shape}),
                    {"batch", "beam", "next_steps", width});
  }
}

}  // namespace

FinishedGraph lower_start(const ExportedModel& model, const StepFunction& step) {
  Graph& graph = step.output.graph();
  const LayoutId examples = graph.examples_layout();
  std::vector<Value> starts;
  for (const StepFunction::State& state : step.states) {
    starts.push_back(state.start
                         ? state.start
                         : ops::constant(graph, state.before.type().with_layout(examples), 0));
  }
  std::vector<ExportedModel::Head> heads;
  std::ranges::copy_if(model.heads, std::back_inserter(heads),
                       [&](const auto& head) { return precedes_search(step, head.logits); });
  std::vector<Value> outputs = step.preamble();
  outputs.insert(outputs.end(), starts.begin(), starts.end());
  for (const ExportedModel::Head& head : heads) outputs.push_back(head.logits);

  Interface interface(model, outputs);
  OnnxGraph& onnx = interface.onnx();
  Lowering& lowering = interface.lowering();
  const Names fields = inputs_for(model, outputs);
  interface.add_inputs(fields);
  if (fields.empty()) {
    lowering.bind_batch_size(onnx.reshape(onnx.add_input("batch_size", INT64, {}), {1}));
  }
  interface.fill_states();

  const Shape one_each{"batch", Index{1}};
  for (const auto& [name, id] : {std::pair("tokens", data::kEndId), {"parents", 0}}) {
    onnx.add_output(name, onnx.spread(onnx.integer(id), lowering.rows(examples), 1), one_each,
                    INT64);
  }
  for (std::size_t at = 0; at < starts.size(); ++at) {
    onnx.add_output(state_name(at), onnx.unsqueeze(lowering(starts[at]), 1),
                    {"batch", Index{1}, starts[at].type().width});
  }
  for (std::size_t at = 0; at < step.caches.size(); ++at) {
    const Index width = step.caches[at].past.type().width;
    const Name shape = onnx.concat({lowering.rows(examples), onnx.ints({1, 0, width})}, 0);
    onnx.add_output(cache_name(step, at), onnx.op("ConstantOfShape", {shape}),
                    {"batch", Index{1}, Index{0}, width});
  }
  if (step.positions) onnx.add_output(position_name(step), onnx.ints({0}), {Index{1}}, INT64);
  std::set<LayoutId> levels;
  for (std::size_t at = 0; at < step.statics.size(); ++at) {
    const Value context = step.statics[at].whole;
    interface.add_output(context_name(at), context);
    if (!has_sequences(context) || !levels.insert(context.type().layout).second) continue;
    onnx.add_output(context_name(at) + "_lengths", lowering.level(context.type().layout).lengths,
                    {"batch"}, INT64);
  }
  for (const ExportedModel::Head& head : heads) {
    interface.add_output(head.layer + ".logits", head.logits);
  }
  return std::move(onnx).finish();
}

FinishedGraph lower_step(const ExportedModel& model, const StepFunction& step) {
  Interface interface(model, step.results());
  OnnxGraph& onnx = interface.onnx();
  Lowering& lowering = interface.lowering();

  // The hypotheses are a level without padding.
  const Shape beams{"batch", "beam"};
  const Name tokens = onnx.add_input("tokens", INT64, beams);
  const Name parents = onnx.add_input("parents", INT64, beams);
  const Name batch_size = onnx.size(tokens, 0);
  lowering.bind_batch_size(batch_size);
  const Name lengths = onnx.op("Expand", {onnx.size(tokens, 1), batch_size});
  lowering.bind_level(step.hypotheses, Level::of(onnx, beams, tokens, lengths));
  for (const StepFunction::Link& input : step.inputs) {
    lowering.bind(input.leaf, onnx.reshape(tokens, {-1}));
  }

  for (std::size_t at = 0; at < step.states.size(); ++at) {
    const Value before = step.states[at].before;
    interface.add_input(state_name(at), before, {"batch", "beam_before", before.type().width});
  }
  if (!step.states.empty() || !step.caches.empty()) {
    // A parent counts within its own example's beam outside, and among all rows inside.
    const Name firsts = onnx.op("Mul", {onnx.range(batch_size), onnx.size(state_name(0), 1)});
    const Name rows = onnx.reshape(onnx.op("Add", {parents, onnx.unsqueeze(firsts, 1)}), {-1});
    lowering.bind(step.parents, rows);
    add_caches(step, onnx, lowering, rows);
  }
  if (step.positions) {
    const Name position = onnx.add_input(position_name(step), INT64, {Index{1}});
    lowering.bind(step.positions, onnx.op("Expand", {position, lowering.rows(step.hypotheses)}));
  }

  for (std::size_t at = 0; at < step.statics.size(); ++at) {
    const Value leaf = step.statics[at].leaf;
    const Name name = context_name(at);
    if (!has_sequences(leaf) || lowering.has_level(leaf.type().layout)) {
      interface.add_input(name, leaf, interface.shape_of(leaf.type()));
      continue;
    }
    const Name length = name + "_length";
    interface.add_input(name, leaf, {"batch", length, leaf.type().width});
    lowering.bind_level(leaf.type().layout,
                        Level::of(onnx, {"batch", length}, name,
                                  onnx.add_input(name + "_lengths", INT64, {"batch"})));
  }

  interface.add_output("logits", step.output);
  for (std::size_t at = 0; at < step.states.size(); ++at) {
    interface.add_output("next_" + state_name(at), step.states[at].after);
  }
  give_caches(step, onnx, lowering);
  if (step.positions) {
    onnx.add_output("next_" + position_name(step),
                    onnx.op("Add", {position_name(step), onnx.integer(1)}), {Index{1}}, INT64);
  }
  return std::move(onnx).finish();
}

}  // namespace troupe::onnx
