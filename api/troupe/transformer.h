#pragma once

// The Transformer, its parts, and convolution. Each operand's rows are one sequence, and the calls
// of a graph's examples run as one ragged batch. docs/transformers.md gives the math.

#include <troupe/ops.h>

// NOLINTBEGIN(readability-redundant-member-init): `= {}` lets a user omit a field with no warning.

namespace troupe::api {

namespace detail {
class TransformerProgram;
}  // namespace detail

struct AttentionOptions {
  Index heads = 1;
  Index key_heads = 0;  ///< Of the keys and the values. 0 is as many as `heads`.
  bool causal = false;
  Index window = 0;    ///< If not 0, a query sees no key that is farther away.
  double dropout = 0;  ///< Of the weights, in a trainer's graph.
};

/// Scaled dot-product attention, with the heads side by side in each row.
Expr multi_head_attend(const Operand& queries, const Operand& keys, const Operand& values,
                       const AttentionOptions& options);

/// x plus the sines and cosines of its rows' positions, which count from `first`.
Expr add_sinusoids(const Operand& x, Index first = 0);
/// Rotary positions, for queries or keys with so many heads.
Expr rotate(const Operand& x, Index heads, Index first = 0, double base = 10'000);

/// Each row over the root of its mean square, times the one row of `weight`.
Expr rms_norm(const Operand& x, const Operand& weight, double epsilon = 1e-5);

struct ConvolutionOptions {
  Index dilation = 1;
  Index stride = 1;
  bool causal = false;
};

/// With weights [out, kernel size * in]. n rows give n / stride, rounded up.
Expr convolve(const Operand& x, const Operand& weights, const ConvolutionOptions& options = {});

/// Those of a config's `transformer` layer.
struct TransformerOptions {
  enum class Norm : std::uint8_t { kLayer, kRms };
  enum class Positions : std::uint8_t { kLearned, kSinusoidal, kRotary, kNone };

  Index layers = 1;
  AttentionOptions attention = {};
  Index memory_width = 0;           ///< If not 0, each block also attends to a memory.
  Index inner = 0;                  ///< 0 is four times the width.
  std::string activation = "gelu";  ///< A function of a formula.
  bool gated = false;
  Norm norm = Norm::kLayer;
  bool norm_first = true;
  double epsilon = 1e-5;
  Positions positions = Positions::kRotary;
  Index max_length = 512;  ///< Of learned positions.
  double rotary_base = 10'000;
  double dropout = 0;  ///< Of what each part of a block adds.
  bool bias = true;
  bool recompute = false;  ///< Training keeps only the input of each block.
};

/// A stack of blocks.
class Transformer {
 public:
  /// Declares its parameters, which are named as a config's, or shares those that the model has.
  Transformer(Model& model, const std::string& name, Index width, const TransformerOptions& options,
              Where where = Where::current());

  Expr operator()(const Operand& x) const;
  Expr operator()(const Operand& x, const Operand& memory) const;

 private:
  std::shared_ptr<const detail::TransformerProgram> program_;
};

}  // namespace troupe::api

// NOLINTEND(readability-redundant-member-init)
