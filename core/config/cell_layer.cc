#include "core/config/layers.h"
#include "core/nn/state_cell.h"

namespace troupe::config {
namespace {

nn::StateCell::State declare_state(const CellState& options, LayoutId sequences,
                                   LayerGroup& group) {
  if (options.has_start() == options.has_size() || (options.has_start() && options.has_fill())) {
    throw InputError("the state '{}' needs either a `start`, or a `size` and perhaps a `fill`",
                     options.key());
  }
  const Value start = options.has_start() ? group.read(options.start()) : Value();
  return {.name = options.key(),
          .start = group.model().carried_state(sequences, start, options.size(), options.fill()),
          .width = options.size(),
          .fill = options.fill(),
          .dtype = group.model().dtype()};
}

void trace_step(const Layer& layer, LayerGroup& group, nn::Step& step) {
  const Cell& options = layer.cell();
  LayerGroup::Surroundings outside{
      group, layer, {}, [&](Value value) { return step.outer(value); }};
  for (const CellInput& input : options.inputs()) {
    outside.names[input.key()] = step.input(input.key());
  }
  for (const CellState& state : options.states()) {
    if (!outside.names.emplace(state.key(), step.state(state.key())).second) {
      throw InputError("'{}' is both an input and a state", state.key());
    }
  }
  LayerGroup body(options.step(), group.model(), &outside);
  for (const std::string& output : options.outputs()) step.output(output, body.read(output));
  for (const CellState& state : options.states()) step.set(state.key(), body.read(state.next()));
  body.check_all_read();
}

}  // namespace

LayerOutputs build_cell(const Layer& layer, LayerGroup& group) {
  const Cell& options = layer.cell();
  nn::NamedValues inputs;
  for (const CellInput& input : options.inputs()) inputs[input.key()] = group.read(input.from());
  const LayoutId sequences = inputs.begin()->second.type().layout;

  nn::StateCell cell{.step = [&](nn::Step& step) { trace_step(layer, group, step); }};
  for (const CellState& state : options.states()) {
    cell.states.push_back(declare_state(state, sequences, group));
  }
  const nn::Unrolled result = nn::unroll(cell, inputs, options.reverse());

  LayerOutputs outputs{{"", result.outputs.at(options.outputs(0))}};
  for (const auto& [name, value] : result.outputs) outputs["." + name] = value;
  for (const nn::StateCell::State& state : cell.states) {
    outputs[".last." + state.name] = result.last.at(state.name);
    group.model().carry(state.start, result.last.at(state.name));
  }
  return outputs;
}

}  // namespace troupe::config
