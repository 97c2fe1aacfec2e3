#pragma once

#include <string>

#include "core/graph/op_kind.h"
#include "kernels/multi_head.h"

namespace troupe {

std::string to_string(const AttentionPattern& pattern);

/// Throws InputError unless queries of this width have such heads. Returns the width of one.
Index check_heads(const AttentionPattern& pattern, Index width);

}  // namespace troupe

namespace troupe::ops {

/// Inputs: the queries, the keys, the values, and perhaps the keys of the queries' rows for
/// dropout, which are otherwise those of their layout. Outputs: the result, and the log of each
/// softmax's denominator.
struct MultiHeadAttention final : OpKind<MultiHeadAttention> {
  AttentionPattern pattern;
  double dropout = 0;      ///< Of the weights.
  std::uint64_t site = 0;  ///< Sets its draws apart from those of other nodes.
  static constexpr std::tuple kAttributes{Attribute("pattern", &MultiHeadAttention::pattern),
                                          Attribute("dropout", &MultiHeadAttention::dropout),
                                          Attribute("site", &MultiHeadAttention::site)};

  [[nodiscard]] std::string_view name() const override { return "multi_head_attention"; }
  [[nodiscard]] bool reads_other_rows(int input) const override { return input == 1 || input == 2; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the gradient of the attention's result, both its outputs, and then its inputs. Outputs:
/// the gradients by the queries, the keys and the values.
struct MultiHeadGradient final : OpKind<MultiHeadGradient> {
  AttentionPattern pattern;
  double dropout = 0;
  std::uint64_t site = 0;
  static constexpr std::tuple kAttributes{Attribute("pattern", &MultiHeadGradient::pattern),
                                          Attribute("dropout", &MultiHeadGradient::dropout),
                                          Attribute("site", &MultiHeadGradient::site)};

  [[nodiscard]] std::string_view name() const override { return "multi_head_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Where the draws of a dropout come from.
struct DropoutSite {
  double rate = 0;
  std::string name;
  Value row_keys;  ///< Ids that stand for each row's example and position, if its layout does not.
};

/// For each head of each query, the mean of its sequence's values, weighted by the softmax of
/// query . key / sqrt(the head's width). No keys give zeros.
Value multi_head_attend(Value queries, Value keys, Value values, const AttentionPattern& pattern,
                        const DropoutSite& dropout = {});

}  // namespace troupe::ops
