#include "core/export/onnx_transformer.h"

#include <cmath>
#include <limits>

namespace troupe::onnx {
namespace {

/// The queries are [N, T, width] and the keys and values [N, S, width]. `is_seen` goes with
/// [N, heads, T, S], and may be left out.
Name attend_by_heads(OnnxGraph& onnx, const AttentionPattern& pattern, Index width,
                     const Names& queries_keys_values, const Name& is_seen) {
  const Index size = width / pattern.heads;
  const auto by_head = [&](const Name& x, Index heads, const Ints& order) {
    Name apart = onnx.reshape(x, {0, 0, heads, size});
    if (heads != pattern.heads) {
      Ints served(pattern.heads);
      for (Index head = 0; head < pattern.heads; ++head) served[head] = head / pattern.group();
      apart = onnx.op("Gather", {apart, onnx.ints(served)}, {{"axis", Index{2}}});
    }
    return onnx.transpose(apart, order);
  };
  const Name queries = by_head(queries_keys_values[0], pattern.heads, {0, 2, 1, 3});
  const Name keys = by_head(queries_keys_values[1], pattern.key_heads, {0, 2, 3, 1});
  const Name values = by_head(queries_keys_values[2], pattern.key_heads, {0, 2, 1, 3});
  const Name scale = onnx.real(1 / std::sqrt(static_cast<float>(size)));
  Name scores = onnx.op("Mul", {onnx.op("MatMul", {queries, keys}), scale});
  if (!is_seen.empty()) {
    scores = onnx.op("Where", {is_seen, scores, onnx.real(std::numeric_limits<float>::lowest())});
  }
  const Name mixed = onnx.op("MatMul", {onnx.op("Softmax", {scores}), values});
  return onnx.reshape(onnx.transpose(mixed, {0, 2, 1, 3}), {-1, width});
}

/// Adds rows of zeros before and after each sequence of [N, T, width].
Name pad_in_time(OnnxGraph& onnx, const Name& x, Index before, Index after) {
  return onnx.op("Pad", {x, onnx.ints({0, before, 0, 0, after, 0})});
}

}  // namespace

Names lower(const ops::MultiHeadAttention& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Level& memory = site.lowering.level(site.in[1].type().layout);
  Name is_seen = onnx.unsqueeze(onnx.transpose(memory.is_real, {0, 2, 1}), 1);
  if (op.pattern.causal || op.pattern.window > 0) {
    const Name places = onnx.range(onnx.slice(memory.extent, 0, 1, 1));
    const Name ahead = onnx.op("Sub", {places, onnx.unsqueeze(places, 1)});
    const Name is_near =
        onnx.op("And", {onnx.op("LessOrEqual", {ahead, onnx.integer(op.pattern.after())}),
                        onnx.op("GreaterOrEqual", {ahead, onnx.integer(-op.pattern.before())})});
    is_seen = onnx.op("And", {is_seen, is_near});
  }
  if (op.pattern.segment > 0) {
    const Name segments = onnx.op(
        "Div", {onnx.range(onnx.slice(memory.extent, 0, 1, 1)), onnx.integer(op.pattern.segment)});
    is_seen = onnx.op("And", {is_seen, onnx.op("Equal", {segments, onnx.unsqueeze(segments, 1)})});
  }
  // An empty memory has equal shares of its padding, and so gives zeros.
  const Names inputs{site.lowering.unfolded(site.in[0]), site.lowering.unfolded(site.in[1]),
                     onnx.zero_unless(memory.is_real, site.lowering.unfolded(site.in[2]))};
  return {attend_by_heads(onnx, op.pattern, site.in[0].type().width, inputs, is_seen)};
}

Names lower(const ops::CachedAttention& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const auto with_cache = [&](std::size_t own) {
    Name all = onnx.concat({site.input(own + 2), onnx.unsqueeze(site.input(own), 1)}, 1);
    if (op.pattern.window == 0) return all;
    return onnx.op("Slice", {all, onnx.ints({-op.pattern.window - 1}),
                             onnx.ints({std::numeric_limits<Index>::max()}), onnx.ints({1})});
  };
  const Names inputs{onnx.unsqueeze(site.input(0), 1), with_cache(1), with_cache(2)};
  return {attend_by_heads(onnx, op.pattern, site.in[0].type().width, inputs, "")};
}

Names lower(const ops::Earlier& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Name zeros = onnx.op(
      "Expand", {onnx.real(0), onnx.concat({onnx.size(site.input(0), 0),
                                            onnx.ints({op.distance, site.out[0].type().width})},
                                           0)});
  return {onnx.op("Gather", {onnx.concat({zeros, site.input(0)}, 1), onnx.integer(-op.distance)},
                  {{"axis", Index{1}}})};
}

Names lower(const ops::LayerNorm& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Name x = site.input(0);
  const auto epsilon = static_cast<float>(op.epsilon);
  if (op.centers) {
    Names operands{x, onnx.reshape(site.input(1), {-1})};
    if (site.in.size() == 3) operands.push_back(onnx.reshape(site.input(2), {-1}));
    return {onnx.op("LayerNormalization", operands, {{"epsilon", epsilon}})};
  }
  const Name square = onnx.op("ReduceMean", {onnx.op("Mul", {x, x})}, {{"axes", Ints{1}}});
  const Name root = onnx.op("Sqrt", {onnx.op("Add", {square, onnx.real(epsilon)})});
  return {onnx.op("Mul", {onnx.op("Div", {x, root}), site.input(1)})};
}

Names lower(const ops::Positions& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Level& level = site.lowering.level(site.out[0].type().layout);
  Name places = onnx.unsqueeze(onnx.range(onnx.slice(level.extent, 0, 1, 1)), 1);
  if (op.wraps) places = onnx.op("Mod", {places, onnx.integer(op.limit)});
  // The padding may be longer than the learned positions.
  return {onnx.reshape(onnx.op("Where", {level.is_real, places, onnx.integer(0)}), {-1})};
}

Names lower(const ops::Sinusoids& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Index half = op.width / 2;
  std::vector<float> frequencies(half);
  for (Index at = 0; at < half; ++at) {
    frequencies[at] =
        static_cast<float>(std::pow(op.base, -static_cast<double>(at) / static_cast<double>(half)));
  }
  const Name angles = onnx.op("Mul", {onnx.unsqueeze(onnx.cast(site.input(0), FLOAT), 1),
                                      onnx.add_weights({half}, std::move(frequencies))});
  return {onnx.concat({onnx.op("Sin", {angles}), onnx.op("Cos", {angles})}, 1)};
}

Names lower(const ops::Rotate& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Index size = site.in[1].type().width;
  const Index turned = op.heads * size;
  const auto halves = [&](const Name& x) {
    return std::pair(onnx.slice(x, 2, 0, size / 2), onnx.slice(x, 2, size / 2, size / 2));
  };
  const auto [a, b] =
      halves(onnx.reshape(onnx.slice(site.input(0), 1, 0, turned), {-1, op.heads, size}));
  const auto [sine, cosine] = halves(onnx.unsqueeze(site.input(1), 1));
  const Name first = onnx.op("Sub", {onnx.op("Mul", {a, cosine}), onnx.op("Mul", {b, sine})});
  const Name second = onnx.op("Add", {onnx.op("Mul", {b, cosine}), onnx.op("Mul", {a, sine})});
  Names parts{onnx.reshape(onnx.concat({first, second}, 2), {-1, turned})};
  if (const Index rest = site.in[0].type().width - turned; rest > 0) {
    parts.push_back(onnx.slice(site.input(0), 1, turned, rest));
  }
  return {onnx.concat(parts, 1)};
}

Names lower(const ops::Unfold& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const ops::Taps& taps = op.taps;
  const Level& from = site.lowering.level(site.in[0].type().layout);
  const Name real = onnx.zero_unless(from.is_real, site.lowering.unfolded(site.in[0]));
  const Name padded = pad_in_time(onnx, real, taps.before(), taps.span() - taps.before());
  Ints offsets(taps.count);
  for (Index tap = 0; tap < taps.count; ++tap) offsets[tap] = tap * taps.dilation;
  const Name outputs = onnx.range(onnx.slice(site.lowering.level(op.to).extent, 0, 1, 1));
  const Name starts = onnx.unsqueeze(onnx.op("Mul", {outputs, onnx.integer(taps.stride)}), 1);
  const Name places = onnx.op("Add", {starts, onnx.ints(offsets)});
  return {onnx.reshape(onnx.op("Gather", {padded, places}, {{"axis", Index{1}}}),
                       {-1, site.out[0].type().width})};
}

}  // namespace troupe::onnx
