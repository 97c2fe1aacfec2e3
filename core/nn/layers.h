#pragma once

#include <span>

#include "core/nn/scope.h"
#include "core/ops/ops.h"

namespace troupe::nn {

/// Parameters: weight [size, input], bias [size].
Value linear(Scope& scope, Value x, Index size, bool bias = true);

/// Parameters: weight and bias, which start as ones and zeros.
Value layer_norm(Scope& scope, Value x, double epsilon = 1e-5);

/// The poolings side by side in the order given, then dropout at `dropout * drop_factor`.
Value pool(const Scope& scope, Value x, std::span<const PoolKind> kinds, double dropout = 0,
           double drop_factor = 1);

/// Each row of x times its own weight. `weights` has one column.
Value weigh_rows(Value x, Value weights);

/// The scores of the classes 0 and 1, whose cross-entropy is the logistic loss: zero, and a linear
/// function of x. Parameters: weight [1, input], bias [1].
Value logistic_scores(Scope& scope, Value x);

enum class AttentionKind : std::uint8_t {
  kDot,       ///< query . memory
  kGeneral,   ///< query . (weight * memory)
  kAdditive,  ///< scorer . tanh(query_weight * query + key_weight * memory + bias)
};

/// For each query, a weighted mean of its sequence of `memory`. What is computed from the memory
/// alone is computed once, also inside a step. `hidden` is the width of the additive kind's tanh.
Value attention(Scope& scope, Value query, Value memory, AttentionKind kind, Index hidden = 0);

/// The right class of each row of a sampled softmax.
struct SampledTargets {
  Value ids;
  Value rows;
  Value zeros;  ///< Ids like those.
};

/// An estimate of the cross-entropy of x against all classes that reads only the rows of the
/// targets and of the samples, so a table keeps a sparse gradient.
Value sampled_cross_entropy(Value x, const SampledTargets& targets,
                            const ops::SampledClasses& samples);

}  // namespace troupe::nn
