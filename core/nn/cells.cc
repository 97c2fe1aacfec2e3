// Each cell multiplies its input and its state apart, so that the input's product leaves the loop.

#include "core/nn/cells.h"

#include <array>

#include "core/ops/ops.h"

namespace troupe::nn {
namespace {

/// What declaring a cell's parameters needs.
struct CellSite {
  Scope& scope;
  const std::string& suffix;
  Index input;
  Index hidden;
};

/// The parameters of both cuDNN forms.
struct CudnnWeights {
  CudnnWeights(const CellSite& site, Index gates)
      : input(site.scope.matrix("weight_ih", gates * site.hidden, site.input, site.suffix)),
        state(site.scope.matrix("weight_hh", gates * site.hidden, site.hidden, site.suffix)),
        input_bias(site.scope.vector("bias_ih", gates * site.hidden, 0, site.suffix)),
        state_bias(site.scope.vector("bias_hh", gates * site.hidden, 0, site.suffix)) {}

  Value input;
  Value state;
  Value input_bias;
  Value state_bias;
};

/// [x, h] * weight + bias, as the basic forms have it.
class JointProduct {
 public:
  JointProduct(const CellSite& site, const std::string& prefix, Index gates)
      : halves_(ops::split_rows(site.scope.matrix(prefix + "weight", site.input + site.hidden,
                                                  gates * site.hidden, site.suffix),
                                std::array{site.input, site.hidden})),
        bias_(site.scope.vector(prefix + "bias", gates * site.hidden, 0, site.suffix)) {}

  Value operator()(Value x, Value h) const {
    return ops::matmul(h, halves_[1], ops::matmul(x, halves_[0], bias_));
  }

 private:
  std::vector<Value> halves_;
  Value bias_;
};

Cell lstm(const CellSite& site, ops::GateOptions gates) {
  const CudnnWeights weights(site, 4);
  const Value bias = ops::add(weights.input_bias, weights.state_bias);
  return [=](Value x, std::span<const Value> states) {
    const Value product =
        ops::linear(states[0], weights.state, ops::linear(x, weights.input, bias));
    const auto [h, c] = ops::lstm_gates(product, states[1], gates);
    return std::vector{h, c};
  };
}

Cell basic_lstm(const CellSite& site, ops::GateOptions gates, double forget_bias) {
  const JointProduct product(site, "", 4);
  gates.forget_bias = forget_bias;
  gates.candidate_second = true;
  return [=](Value x, std::span<const Value> states) {
    const auto [h, c] = ops::lstm_gates(product(x, states[0]), states[1], gates);
    return std::vector{h, c};
  };
}

Cell gru(const CellSite& site, ops::GateOptions gates) {
  const CudnnWeights weights(site, 3);
  return [=](Value x, std::span<const Value> states) {
    const Value from_input = ops::linear(x, weights.input, weights.input_bias);
    const Value from_state = ops::linear(states[0], weights.state, weights.state_bias);
    return std::vector{ops::gru_gates(from_input, from_state, states[0], gates)};
  };
}

Cell basic_gru(const CellSite& site, ops::GateOptions gates) {
  const JointProduct gate_product(site, "gate_", 2);
  const JointProduct candidate_product(site, "candidate_", 1);
  return [=](Value x, std::span<const Value> states) {
    const auto [reset_h, update] = ops::gru_reset(gate_product(x, states[0]), states[0], gates);
    return std::vector{ops::gru_blend(candidate_product(x, reset_h), update, states[0], gates)};
  };
}

}  // namespace

Cell make_cell(Scope& scope, const CellOptions& options, Index input_size,
               const std::string& suffix) {
  const CellSite site{scope, suffix, input_size, options.hidden};
  const ops::GateOptions gates{.cell = options.cell_activation, .gate = options.gate_activation};
  switch (options.kind) {
    case CellKind::kBasicLstm:
      return basic_lstm(site, gates, options.forget_bias);
    case CellKind::kGru:
      return gru(site, gates);
    case CellKind::kBasicGru:
      return basic_gru(site, gates);
    case CellKind::kLstm:
      break;
  }
  return lstm(site, gates);
}

}  // namespace troupe::nn
