#include "core/model/nested_layers.h"

#include "core/model/builder.h"
#include "core/nn/state_cell.h"
#include "core/ops/fence.h"

namespace troupe {
namespace {

/// Adds the outputs of its layers to `outputs`, as ".2.NAME".
Value repeat_block(const LayerSpec& layer, LayerGroup& group, const std::string& repeat,
                   Value input, LayerOutputs& outputs) {
  const LayerGroup::Surroundings outside{group, layer, {{"input", input}}, std::identity(), repeat};
  LayerGroup body(layer.step, group.model(), &outside);
  const nn::Options& options = layer.options;
  const Value result =
      body.read(options.has("output") ? options.text("output") : layer.step.back().name);
  body.check_all_read();
  for (const LayerSpec& inner : layer.step) {
    for (const auto& [suffix, value] : body.outputs_of(inner)) {
      outputs[fmt::format("{}.{}{}", repeat, inner.name, suffix)] = value;
    }
  }
  return result;
}

nn::StateCell::State declare_state(LayerGroup& group, const nn::Options& state,
                                   LayoutId sequences) {
  if (state.has("start") == state.has("size") || (state.has("start") && state.has("fill"))) {
    throw InputError("the state '{}' needs either a `start`, or a `size` and perhaps a `fill`",
                     state.text("key"));
  }
  const Value start = state.has("start") ? group.read(state.text("start")) : Value();
  const Index width = state.integer("size");
  return {.name = state.text("key"),
          .start = group.model().carried_state(sequences, start, width, state.number("fill")),
          .width = width,
          .fill = state.number("fill"),
          .dtype = group.model().dtype()};
}

void trace_step(const LayerSpec& layer, LayerGroup& group, nn::Step& step) {
  const nn::Options& options = layer.options;
  const auto bring_in = [&](Value value) { return step.outer(value); };
  LayerGroup::Surroundings outside{group, layer, {}, bring_in};
  for (const nn::Options& input : options.parts("inputs")) {
    outside.names[input.text("key")] = step.input(input.text("key"));
  }
  for (const nn::Options& state : options.parts("states")) {
    if (!outside.names.emplace(state.text("key"), step.state(state.text("key"))).second) {
      throw InputError("'{}' is both an input and a state", state.text("key"));
    }
  }
  LayerGroup body(layer.step, group.model(), &outside);
  for (const std::string& output : options.texts("outputs")) step.output(output, body.read(output));
  for (const nn::Options& state : options.parts("states")) {
    step.set(state.text("key"), body.read(state.text("next")));
  }
  body.check_all_read();
}

}  // namespace

LayerOutputs build_block(const LayerSpec& layer, LayerGroup& group) {
  constexpr NodeId kMostNodes = 50'000;  // Repeats within repeats multiply.
  LayerOutputs outputs;
  Value x = group.read(layer.options.text("input"));
  for (Index number = 0; number < layer.options.integer("repeat"); ++number) {
    if (x.graph().node_count() > kMostNodes) {
      throw InputError("with its repeats, the model is over the limit of {} ops", kMostNodes);
    }
    const std::string repeat = fmt::format(".{}", number);
    x = outputs[repeat] = ops::recomputed_if(layer.options.flag("recompute"), x, [&](Value input) {
      return repeat_block(layer, group, repeat, input, outputs);
    });
  }
  outputs[""] = x;
  return outputs;
}

LayerOutputs build_cell(const LayerSpec& layer, LayerGroup& group) {
  nn::NamedValues inputs;
  for (const nn::Options& input : layer.options.parts("inputs")) {
    inputs[input.text("key")] = group.read(input.text("from"));
  }
  const LayoutId sequences = inputs.begin()->second.type().layout;

  nn::StateCell cell{.step = [&](nn::Step& step) { trace_step(layer, group, step); }};
  for (const nn::Options& state : layer.options.parts("states")) {
    cell.states.push_back(declare_state(group, state, sequences));
  }
  const nn::Unrolled result = nn::unroll(cell, inputs, layer.options.flag("reverse"));

  LayerOutputs outputs{{"", result.outputs.at(layer.options.text("outputs"))}};
  for (const auto& [name, value] : result.outputs) outputs["." + name] = value;
  for (const nn::StateCell::State& state : cell.states) {
    const std::string suffix = ".last." + state.name;
    outputs[suffix] = result.last.at(state.name);
    group.model().carry(state.start, outputs[suffix], suffix);
  }
  return outputs;
}

}  // namespace troupe
