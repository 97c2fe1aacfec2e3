#pragma once

// The layers that ranking models combine their features with.

#include <span>
#include <string>
#include <vector>

#include "core/nn/scope.h"
#include "kernels/expr/activation.h"

namespace troupe::nn {

struct MlpOptions {
  std::vector<Index> sizes;
  Activation activation = Activation::kRelu;
  double dropout = 0;
};

/// Linear layers, each with the activation and dropout after it. Parameters: weight_lN and bias_lN,
/// and then the suffix.
Value mlp(Scope& scope, Value x, const MlpOptions& options, const std::string& suffix = "");

/// The sum of the element-wise products of all pairs of the vectors that lie side by side in a row.
/// The sum of its columns is the second-order term of a factorization machine.
Value bi_interaction(Value x, Index dim);

/// DCN-v2's cross network: each layer gives x0 * (weight x + bias) + x. Parameters: weight_lN and
/// bias_lN and, unless the rank is 0, down_lN [rank, width], which x is multiplied by first.
Value cross_network(Scope& scope, Value x0, Index layers, Index rank);

/// DIN's attention: the sum of each sequence of `memory`, weighted by an MLP of the query, the row,
/// their difference and their product. Parameters: the MLP's, scorer and, unless the weights go
/// through a softmax, scorer_bias.
Value din_attention(Scope& scope, Value query, Value memory, const MlpOptions& options,
                    bool has_softmax);

/// For each gate, the mean of the experts' outputs, weighted by the softmax of a linear function of
/// x. Parameters: each expert's with the suffix _eN, and gate_weight and gate_bias with the gate's.
std::vector<Value> mixture_of_experts(Scope& scope, Value x, Index experts,
                                      const MlpOptions& options,
                                      std::span<const std::string> gate_suffixes);

}  // namespace troupe::nn
