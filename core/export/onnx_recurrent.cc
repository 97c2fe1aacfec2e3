#include "core/export/onnx_recurrent.h"

#include "core/export/saved_parameters.h"

namespace troupe::onnx {
namespace {

using Floats = std::vector<float>;

/// One direction in the cuDNN form's shapes: a block of rows for each gate.
struct GateWeights {
  Floats input;
  Floats state;
  Floats input_bias;
  Floats state_bias;
};

void append(Floats& to, std::span<const float> more) {
  to.insert(to.end(), more.begin(), more.end());
}

void append_transposed(Floats& to, ConstView matrix) {
  const Floats values = to_floats(matrix);
  for (Index col = 0; col < matrix.cols; ++col) {
    for (Index row = 0; row < matrix.rows; ++row) to.push_back(values[row * matrix.cols + col]);
  }
}

GateWeights read_weights(const RecurrentPass& pass, const std::string& suffix) {
  const CellForm& form = pass.form;
  const auto read = [&](const std::string& role) {
    return to_floats(pass.parameter(role, suffix));
  };
  if (!form.is_basic) {
    return {read("weight_ih"), read("weight_hh"), read("bias_ih"), read("bias_hh")};
  }

  using Prefixes = std::vector<std::string>;
  GateWeights weights;
  for (const std::string& prefix : form.is_lstm ? Prefixes{""} : Prefixes{"gate_", "candidate_"}) {
    const ConstView joint = pass.parameter(prefix + "weight", suffix);
    const Index inputs = joint.rows - form.hidden;
    append_transposed(weights.input, joint.slice_rows(0, inputs));
    append_transposed(weights.state, joint.slice_rows(inputs, form.hidden));
    append(weights.input_bias, read(prefix + "bias"));
  }
  weights.state_bias.resize(weights.input_bias.size());
  if (form.is_lstm) {
    std::fill_n(weights.state_bias.begin() + 2 * form.hidden, form.hidden, form.forget_bias);
  }
  return weights;
}

/// Where ONNX's gates lie in Troupe's storage. It has i, o, f, g and u, r, n.
std::vector<std::size_t> gate_order(const CellForm& form) {
  if (!form.is_lstm) return {1, 0, 2};
  if (form.is_basic) return {0, 3, 2, 1};
  return {0, 3, 1, 2};
}

/// The inputs W, R and B.
std::vector<Name> add_weights(OnnxGraph& model, const RecurrentPass& pass) {
  const std::vector<std::size_t> order = gate_order(pass.form);
  const auto append_gates = [&](Floats& to, std::span<const float> gates) {
    const std::size_t size = gates.size() / order.size();
    for (const std::size_t gate : order) append(to, gates.subspan(gate * size, size));
  };
  Floats input;
  Floats state;
  Floats biases;
  for (const std::string& suffix : pass.suffixes) {
    const GateWeights weights = read_weights(pass, suffix);
    append_gates(input, weights.input);
    append_gates(state, weights.state);
    append_gates(biases, weights.input_bias);
    append_gates(biases, weights.state_bias);
  }
  const Index directions = std::ssize(pass.suffixes);
  const Index rows = std::ssize(order) * pass.form.hidden;
  const Index width = std::ssize(input) / directions / rows;
  return {model.add_weights(model.new_name(), {directions, rows, width}, input),
          model.add_weights(model.new_name(), {directions, rows, pass.form.hidden}, state),
          model.add_weights(model.new_name(), {directions, 2 * rows}, biases)};
}

std::vector<Attribute> attributes_of(const RecurrentPass& pass) {
  const CellForm& form = pass.form;
  std::vector<std::string> types;
  Floats alphas;
  Floats betas;
  for (std::size_t direction = 0; direction < pass.suffixes.size(); ++direction) {
    for (int place = 0; place < (form.is_lstm ? 3 : 2); ++place) {
      const auto [type, alpha, beta] = OnnxActivation::of(place == 0 ? form.gate : form.cell);
      types.push_back(type);
      if (alpha) alphas.push_back(*alpha);
      if (beta) betas.push_back(*beta);
    }
  }
  std::string direction = pass.is_reverse ? "reverse" : "forward";
  if (pass.suffixes.size() == 2) direction = "bidirectional";
  std::vector<Attribute> attributes{
      {"hidden_size", form.hidden}, {"direction", direction}, {"activations", types}};
  if (!alphas.empty()) attributes.push_back({"activation_alpha", alphas});
  if (!betas.empty()) attributes.push_back({"activation_beta", betas});
  if (!form.is_lstm) attributes.push_back({"linear_before_reset", Index{form.is_basic ? 0 : 1}});
  return attributes;
}

}  // namespace

OnnxActivation OnnxActivation::of(config::Activation activation) {
  switch (activation) {
    case config::SIGMOID:
      return {"Sigmoid"};
    case config::TANH:
      return {"Tanh"};
    case config::RELU:
      return {"Relu"};
    case config::ELU:
      return {"Elu", 1};
    case config::HARD_SIGMOID:
      return {"HardSigmoid", 1.0F / 6, 0.5F};
    case config::IDENTITY:
      break;
  }
  return {"Affine", 1, 0};
}

std::vector<Name> add_recurrent(OnnxGraph& graph, OnnxGraph& model, const RecurrentPass& pass,
                                const Name& x, const Name& lengths,
                                const std::vector<Name>& states) {
  const Index directions = std::ssize(pass.suffixes);
  const Index hidden = pass.form.hidden;
  std::vector<Name> inputs = add_weights(model, pass);
  inputs.insert(inputs.begin(), x);
  inputs.push_back(lengths);
  for (const Name& state : states) {
    inputs.push_back(graph.transpose(graph.reshape(state, {-1, directions, hidden}), {1, 0, 2}));
  }
  std::vector<Name> outputs =
      graph.add_node(pass.form.is_lstm ? "LSTM" : "GRU", inputs,
                     1 + static_cast<int>(states.size()), attributes_of(pass));
  for (Name& last : std::span(outputs).subspan(1)) {
    last = graph.reshape(graph.transpose(last, {1, 0, 2}), {-1, directions * hidden});
  }
  return outputs;
}

}  // namespace troupe::onnx
