#include "core/export/onnx_cells.h"

#include <algorithm>

#include "core/ops/gates.h"
#include "core/ops/matmul.h"
#include "core/ops/scan.h"

namespace troupe::onnx {
namespace {

using Floats = std::vector<float>;

/// Adds the product that gives `value`, if it is one.
bool take_product(Value value, std::vector<Cell::Product>& products) {
  const auto* op = value ? value.graph().op_of<ops::MatMul>(value) : nullptr;
  if (op == nullptr) return false;
  const std::vector<Value> in = value.inputs();
  products.push_back({in[0], in[1], op->transposed, in.size() == 3 ? in[2] : Value()});
  return true;
}

/// The same for the state's product with the input's product as its addend.
bool take_sum(Value value, Cell& cell) {
  return take_product(value, cell.of_state) &&
         take_product(std::exchange(cell.of_state.back().bias, {}), cell.of_input);
}

/// Whether the product multiplies `left` by what is the same in every batch.
bool multiplies(const Cell::Product& product, Value left) {
  const auto is_fixed = [](Value value) {
    return !value || value.graph().layout(value.type().layout).has_known_rows();
  };
  return product.left == left && is_fixed(product.weights) && is_fixed(product.bias);
}

bool is_lstm(const Cell& cell) { return cell.before.size() == 2; }

/// Where ONNX's gates lie among Troupe's. It has i, o, f, g and u, r, n.
std::vector<std::size_t> gate_order(const Cell& cell) {
  if (!is_lstm(cell)) return {1, 0, 2};
  if (cell.options.candidate_second) return {0, 3, 2, 1};
  return {0, 3, 1, 2};
}

/// With a row of weights and a bias for each unit of each gate.
struct GateWeights {
  GateWeights(const Lowering& lowering, const Cell& cell, std::span<const Cell::Product> products) {
    for (const Cell::Product& product : products) {
      const Floats values = lowering.evaluate(product.weights);
      const Index depth = product.left.type().width;
      const Index units = std::ssize(values) / depth;
      for (Index unit = 0; unit < units; ++unit) {
        for (Index at = 0; at < depth; ++at) {
          weights.push_back(values[product.transposed ? unit * depth + at : at * units + unit]);
        }
      }
      const Floats added = product.bias ? lowering.evaluate(product.bias) : Floats(units);
      bias.insert(bias.end(), added.begin(), added.end());
    }
    const std::vector<std::size_t> order = gate_order(cell);
    for (Floats* all : {&weights, &bias}) {
      const Floats unordered = *all;
      const std::size_t size = all->size() / order.size();
      for (std::size_t gate = 0; gate < order.size(); ++gate) {
        std::copy_n(&unordered[order[gate] * size], size, &(*all)[gate * size]);
      }
    }
  }

  Floats weights;
  Floats bias;
};

/// The inputs W, R and B. They are computed here, since tools that quantize want them stored.
Names add_cell_weights(Lowering& lowering, const Cell& cell) {
  GateWeights input(lowering, cell, cell.of_input);
  GateWeights state(lowering, cell, cell.of_state);
  const Index hidden = cell.before[0].type().width;
  const Index units = std::ssize(input.bias);
  for (Index unit = 2 * hidden; is_lstm(cell) && unit < 3 * hidden; ++unit) {
    state.bias[unit] += static_cast<float>(cell.options.forget_bias);
  }
  input.bias.insert(input.bias.end(), state.bias.begin(), state.bias.end());
  OnnxGraph& onnx = lowering.onnx();
  return {onnx.add_weights({1, units, cell.x.type().width}, std::move(input.weights)),
          onnx.add_weights({1, units, hidden}, std::move(state.weights)),
          onnx.add_weights({1, 2 * units}, std::move(input.bias))};
}

/// An activation as a recurrent node takes it.
struct NodeActivation {
  std::string type;
  std::optional<float> alpha;
  std::optional<float> beta;
};

NodeActivation node_activation(Activation activation) {
  // clang-format off
  switch (activation) {
    case Activation::kSigmoid: return {"Sigmoid"};
    case Activation::kTanh: return {"Tanh"};
    case Activation::kRelu: return {"Relu"};
    case Activation::kElu: return {"Elu", 1};
    case Activation::kHardSigmoid: return {"HardSigmoid", 1.0F / 6, 0.5F};
    case Activation::kIdentity: return {"Affine", 1, 0};
    default: throw InputError("ONNX's recurrent nodes have no activation '{}'", name_of(activation));
  }
  // clang-format on
}

std::vector<Attribute> attributes_of(const Cell& cell, bool reversed) {
  std::vector<std::string> types;
  Floats alphas;
  Floats betas;
  for (int place = 0; place < (is_lstm(cell) ? 3 : 2); ++place) {
    const auto [type, alpha, beta] =
        node_activation(place == 0 ? cell.options.gate : cell.options.cell);
    types.push_back(type);
    if (alpha) alphas.push_back(*alpha);
    if (beta) betas.push_back(*beta);
  }
  std::vector<Attribute> attributes{{"hidden_size", cell.before[0].type().width},
                                    {"direction", reversed ? "reverse" : "forward"},
                                    {"activations", types}};
  if (!alphas.empty()) attributes.push_back({"activation_alpha", alphas});
  if (!betas.empty()) attributes.push_back({"activation_beta", betas});
  if (cell.resets_product) attributes.push_back({"linear_before_reset", Index{1}});
  return attributes;
}

/// `x` is [T, N, input], and each of the `states` is [N, hidden]. `lengths` may be left out.
Cell::Run add_cell_node(Lowering& lowering, const Cell& cell, const Name& x, const Name& lengths,
                        const Names& states, bool reversed) {
  OnnxGraph& onnx = lowering.onnx();
  Names inputs = add_cell_weights(lowering, cell);
  inputs.insert(inputs.begin(), x);
  inputs.push_back(lengths);
  for (const Name& state : states) inputs.push_back(onnx.unsqueeze(state, 0));
  const Names outputs =
      onnx.add_node(is_lstm(cell) ? "LSTM" : "GRU", inputs, 1 + static_cast<int>(states.size()),
                    attributes_of(cell, reversed));
  const Ints matrix{-1, cell.before[0].type().width};
  Cell::Run run{.outputs = onnx.reshape(onnx.transpose(outputs[0], {2, 0, 1, 3}), matrix)};
  for (const Name& last : std::span(outputs).subspan(1)) {
    run.lasts.push_back(onnx.reshape(last, matrix));
  }
  return run;
}

}  // namespace

std::optional<Cell> Cell::ending_in(Value h) {
  Graph& graph = h.graph();
  const std::vector<Value> in = h.inputs();
  Cell cell{.after = {h}};
  if (const auto* lstm = graph.op_of<ops::LstmGates>(h)) {
    if (!take_sum(in[0], cell)) return std::nullopt;
    cell.options = lstm->options;
    cell.before = {cell.of_state[0].left, in[1]};
    cell.after.emplace_back(graph, h.id() + 1);
  } else if (const auto* gru = graph.op_of<ops::GruGates>(h)) {
    if (!take_product(in[0], cell.of_input) || !take_product(in[1], cell.of_state)) {
      return std::nullopt;
    }
    cell.options = gru->options;
    cell.before = {in[2]};
    cell.resets_product = true;
  } else if (const auto* blend = graph.op_of<ops::GruBlend>(h)) {
    const auto* reset = graph.op_of<ops::GruReset>(in[1]);
    if (reset == nullptr || reset->options != blend->options || in[1].inputs()[1] != in[2] ||
        !take_sum(in[1].inputs()[0], cell) || !take_sum(in[0], cell) ||
        !multiplies(cell.of_input[1], cell.of_input[0].left) ||
        !multiplies(cell.of_state[1], {graph, in[1].id() - 1})) {
      return std::nullopt;
    }
    cell.options = blend->options;
    cell.before = {in[2]};
  } else {
    return std::nullopt;
  }
  cell.x = cell.of_input[0].left;
  if (!multiplies(cell.of_input[0], cell.x) || !multiplies(cell.of_state[0], cell.before[0])) {
    return std::nullopt;
  }
  return cell;
}

bool Cell::feeds_itself() const {
  return std::ranges::equal(before, after, [](Value state, Value next) {
    return state.graph().op_of<ops::Carry>(state) != nullptr && state.inputs().front() == next;
  });
}

Cell::Run Cell::lower_sequences(Lowering& lowering) const {
  OnnxGraph& onnx = lowering.onnx();
  const LayoutId layout = x.type().layout;
  const Name steps = onnx.transpose(lowering.unfolded(x), {1, 0, 2});
  // ONNX leaves open what an empty sequence gives, so each takes a step.
  const Name lengths = onnx.op("Max", {lowering.level(layout).lengths, onnx.integer(1)});
  Names starts;
  for (const Value state : before) starts.push_back(lowering.start_of(state));
  return add_cell_node(lowering, *this, steps, onnx.cast(lengths, INT32), starts,
                       x.graph().layout(layout).reversed);
}

Names Cell::lower_step(Lowering& lowering) const {
  Names states;
  for (const Value state : before) states.push_back(lowering(state));
  const Name step = lowering.onnx().unsqueeze(lowering(x), 0);
  return add_cell_node(lowering, *this, step, "", states, /*reversed=*/false).lasts;
}

}  // namespace troupe::onnx
