#include "core/nn/transformer.h"

#include <array>

#include "core/ops/checks.h"
#include "core/ops/dropout.h"
#include "core/ops/fence.h"
#include "core/ops/layer_norm.h"
#include "core/ops/ops.h"

namespace troupe::nn {
namespace {

/// A layer of its own, or a part of one block, whose parameters are PREFIX + role + SUFFIX.
struct Sublayer {
  [[nodiscard]] Value project(const std::string& role, Value x, Index size) const {
    const Value weight = scope.matrix(prefix + role + "_weight", size, x.type().width, suffix);
    return ops::linear(x, weight, bias_of(role, size));
  }

  [[nodiscard]] Value norm(Value x, const TransformerOptions& options) const {
    const Value weight = scope.vector(prefix + "norm_weight", x.type().width, 1, suffix);
    if (options.norm == NormKind::kRms) return ops::rms_norm(x, weight, options.epsilon);
    return ops::layer_norm(x, weight, bias_of("norm", x.type().width), options.epsilon);
  }

  [[nodiscard]] Value bias_of(const std::string& role, Index size) const {
    return has_bias ? scope.vector(prefix + role + "_bias", size, 0, suffix) : Value();
  }

  [[nodiscard]] std::string site(std::string_view what) const {
    return fmt::format("{}/{}{}{}", scope.name(), prefix, what, suffix);
  }

  [[nodiscard]] Value drop(Value x, double rate) const {
    if (!row_keys || rate == 0) return ops::dropout(x, rate, site("out"));
    return apply<ops::Dropout>({x, row_keys}, rate, hash_text(site("out")), ops::Mask::kPerRow);
  }

  /// Its projections are one product, and with `sinusoids` its queries and keys are rotated.
  [[nodiscard]] Value attend_to_itself(Value x, const AttentionPattern& pattern, double dropout,
                                       Value sinusoids) const {
    const Index width = x.type().width;
    const Index narrow = check_heads(pattern, width) * pattern.key_heads;
    Value all = project("qkv", x, width + 2 * narrow);
    if (sinusoids) all = ops::rotate(all, sinusoids, pattern.heads + pattern.key_heads);
    const std::vector<Value> parts = ops::split(all, std::array{width, narrow, narrow});
    return attend(parts[0], parts[1], parts[2], pattern, dropout);
  }

  [[nodiscard]] Value attend_to(Value memory, Value x, const AttentionPattern& pattern,
                                double dropout) const {
    const Index narrow = check_heads(pattern, x.type().width) * pattern.key_heads;
    const Value queries = project("query", x, x.type().width);
    const std::vector<Value> parts =
        ops::split(project("kv", memory, 2 * narrow), std::array{narrow, narrow});
    return attend(queries, parts[0], parts[1], pattern, dropout);
  }

  [[nodiscard]] Value attend(Value queries, Value keys, Value values,
                             const AttentionPattern& pattern, double dropout) const {
    const Value mixed = ops::multi_head_attend(queries, keys, values, pattern,
                                               {dropout, site("weights"), row_keys});
    return project("out", mixed, queries.type().width);
  }

  [[nodiscard]] Value feed(Value x, const FeedForwardOptions& options) const {
    const Index inner = options.inner == 0 ? 4 * x.type().width : options.inner;
    if (inner < 1) throw InputError("the inner width must be at least 1, got {}", inner);
    Value hidden = project("inner", x, options.gated ? 2 * inner : inner);
    if (options.gated) {
      const std::vector<Value> halves = ops::split(hidden, std::array{inner, inner});
      hidden = ops::formula(options.activation + "(a) * b", {{"a", halves[0]}, {"b", halves[1]}});
    } else {
      hidden = ops::formula(options.activation + "(a)", {{"a", hidden}});
    }
    return project("out", hidden, x.type().width);
  }

  Scope& scope;
  bool has_bias;
  std::string prefix;
  std::string suffix;
  Value row_keys;
};

Value sinusoids_for_heads(Value x, const AttentionPattern& pattern, double base) {
  const Index size = check_heads(pattern, x.type().width);
  if (size % 2 != 0) {
    throw InputError("rotary positions need heads of an even width, but these are {} wide", size);
  }
  return ops::sinusoids(ops::positions(x), x.type().dtype, size, base);
}

Value with_positions(Scope& scope, const std::string& role, Value x, PositionKind kind,
                     Index max_length) {
  const Type type = x.type();
  if (kind == PositionKind::kSinusoidal) {
    return ops::add(x, ops::sinusoids(ops::positions(x), type.dtype, type.width));
  }
  if (kind != PositionKind::kLearned) return x;
  if (max_length < 1) throw InputError("max_length must be at least 1, got {}", max_length);
  // Not a table: every batch reads its first rows, so pulling them by id would gain nothing.
  const Value rows = scope.matrix(role, max_length, type.width);
  return ops::add(x, ops::lookup(rows, ops::positions(x, max_length)));
}

}  // namespace

Value add_positions(Scope& scope, Value x, PositionKind kind, Index max_length) {
  return with_positions(scope, "weight", x, kind, max_length);
}

Value rms_norm(Scope& scope, Value x, double epsilon) {
  return ops::rms_norm(x, scope.vector("weight", x.type().width, 1), epsilon);
}

Value multi_head_attention(Scope& scope, Value x, const MultiHeadOptions& options, Value memory) {
  const Sublayer whole{scope, options.bias};
  const bool rotates = options.rotary_base != 0;
  if (!memory) {
    return whole.attend_to_itself(
        x, options.pattern, options.dropout,
        rotates ? sinusoids_for_heads(x, options.pattern, options.rotary_base) : Value());
  }
  if (rotates) throw InputError("rotary positions are for self-attention, which has no memory");
  return whole.attend_to(memory, x, options.pattern, options.dropout);
}

Value feed_forward(Scope& scope, Value x, const FeedForwardOptions& options) {
  return Sublayer{scope, options.bias}.feed(x, options);
}

Value transformer(Scope& scope, Value x, const TransformerOptions& options, Value memory,
                  Value row_keys) {
  check_sequences(x.graph(), x.type());
  const AttentionPattern& pattern = options.pattern;
  const Value sinusoids = options.positions == PositionKind::kRotary
                              ? sinusoids_for_heads(x, pattern, options.rotary_base)
                              : Value();
  x = with_positions(scope, "positions", x, options.positions, options.max_length);

  const auto block = [&](Value sum, const std::string& suffix) {
    const auto add = [&](const std::string& prefix, const auto& branch) {
      const Sublayer part{scope, options.feed.bias, prefix, suffix, row_keys};
      const Value term = branch(part, options.norm_first ? part.norm(sum, options) : sum);
      sum = ops::add(sum, part.drop(term, options.dropout));
      if (!options.norm_first) sum = part.norm(sum, options);
    };
    add("attention_", [&](const Sublayer& part, Value in) {
      return part.attend_to_itself(in, pattern, options.attention_dropout, sinusoids);
    });
    if (memory) {
      add("cross_", [&](const Sublayer& part, Value in) {
        return part.attend_to(memory, in, {pattern.heads, pattern.key_heads},
                              options.attention_dropout);
      });
    }
    add("feed_", [&](const Sublayer& part, Value in) { return part.feed(in, options.feed); });
    return sum;
  };
  for (Index layer = 0; layer < options.layers; ++layer) {
    x = ops::recomputed_if(options.recompute, x,
                           [&](Value in) { return block(in, fmt::format("_l{}", layer)); });
  }
  return options.norm_first ? Sublayer{scope, options.feed.bias, "final_"}.norm(x, options) : x;
}

}  // namespace troupe::nn
