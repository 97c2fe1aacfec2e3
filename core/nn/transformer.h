#pragma once

// The Transformer and its parts. docs/transformers.md lists the parameters of each.

#include "core/nn/scope.h"
#include "core/ops/multi_head.h"
#include "core/ops/positions.h"

namespace troupe::nn {

enum class PositionKind : std::uint8_t { kLearned, kSinusoidal, kRotary, kNone };
enum class NormKind : std::uint8_t { kLayer, kRms };

/// x plus a row for each position. Only the learned kind has a `max_length`, and a parameter.
Value add_positions(Scope& scope, Value x, PositionKind kind, Index max_length);

/// Parameters: weight, which starts as ones.
Value rms_norm(Scope& scope, Value x, double epsilon = 1e-5);

struct MultiHeadOptions {
  AttentionPattern pattern;
  double rotary_base = 0;  ///< 0 is no rotary positions.
  double dropout = 0;      ///< Of the weights.
  bool bias = true;
};

/// Self-attention, or with a `memory` cross-attention, between its projections.
Value multi_head_attention(Scope& scope, Value x, const MultiHeadOptions& options,
                           Value memory = {});

struct FeedForwardOptions {
  Index inner = 0;                  ///< 0 is four times the input's width.
  std::string activation = "gelu";  ///< A function of a formula.
  bool gated = false;
  bool bias = true;
};

Value feed_forward(Scope& scope, Value x, const FeedForwardOptions& options);

struct TransformerOptions {
  Index layers = 1;
  AttentionPattern pattern;  ///< Cross-attention takes only its heads.
  FeedForwardOptions feed;   ///< Its `bias` holds for the attention and the norms too.
  NormKind norm = NormKind::kLayer;
  bool norm_first = true;  ///< Before each part and at the end, or else after each residual sum.
  double epsilon = 1e-5;
  PositionKind positions = PositionKind::kRotary;
  Index max_length = 512;
  double rotary_base = ops::kUsualPositionBase;
  double dropout = 0;  ///< Of what each part adds.
  double attention_dropout = 0;
  bool recompute = false;  ///< Training keeps only the input of each block.
};

/// A stack of blocks, each of self-attention, attention to the `memory` if there is one, and a
/// feed-forward layer. See ops::DropoutSite for `row_keys`.
Value transformer(Scope& scope, Value x, const TransformerOptions& options, Value memory = {},
                  Value row_keys = {});

}  // namespace troupe::nn
