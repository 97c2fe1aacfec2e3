// The ONNX form of each kind of op. A new op needs a `lower` here, and its place in `lower_op`.

#include "core/export/onnx_ops.h"

#include <limits>

#include "core/export/onnx_cells.h"
#include "core/export/onnx_transformer.h"
#include "core/ops/attention.h"
#include "core/ops/concat.h"
#include "core/ops/dropout.h"
#include "core/ops/elementwise.h"
#include "core/ops/fence.h"
#include "core/ops/lookup.h"
#include "core/ops/matmul.h"
#include "core/ops/normalize.h"
#include "core/ops/pairwise_dots.h"
#include "core/ops/pool.h"
#include "core/ops/scan.h"
#include "core/ops/softmax.h"
#include "core/ops/sparse_input.h"

namespace troupe::onnx {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();

Attribute drops_axis() { return {"keepdims", Index{0}}; }

// Element-wise work.

Name lower_primitive(OnnxGraph& onnx, expr::Primitive primitive, const Names& operands) {
  using enum expr::Primitive;
  // clang-format off
  switch (primitive) {
    case kNegate: return onnx.op("Neg", operands);
    case kExp: return onnx.op("Exp", operands);
    case kLog: return onnx.op("Log", operands);
    case kSqrt: return onnx.op("Sqrt", operands);
    case kErf: return onnx.op("Erf", operands);
    case kSigmoid: return onnx.op("Sigmoid", operands);
    case kTanh: return onnx.op("Tanh", operands);
    case kAdd: return onnx.op("Add", operands);
    case kSubtract: return onnx.op("Sub", operands);
    case kMultiply: return onnx.op("Mul", operands);
    case kDivide: return onnx.op("Div", operands);
    case kMax: return onnx.op("Max", operands);
    case kLess: return onnx.cast(onnx.op("Less", operands), FLOAT);
    case kSelect: return onnx.op("Where", {onnx.op("Greater", {operands[0], onnx.real(0)}), operands[1], operands[2]});
    case kInput:
    case kConstant: break;
  }
  // clang-format on
  throw Error("{} takes no operands", name_of(primitive));
}

/// A scalar of a function, for all elements at once. Until something gives it all rows and all
/// columns, it relies on broadcasting.
struct Elements {
  Name name;
  bool has_rows = false;
  bool has_columns = false;
};

std::vector<Elements> lower_function(OnnxGraph& onnx, const expr::Function& function,
                                     std::span<const Elements> inputs) {
  std::vector<Elements> results;
  for (const auto& [primitive, places] : function.instructions) {
    Elements result;
    if (primitive == expr::Primitive::kInput) {
      result = inputs[places[0]];
    } else if (primitive == expr::Primitive::kConstant) {
      result.name = onnx.real(static_cast<float>(function.constants[places[0]]));
    } else {
      Names operands;
      for (const int place : std::span(places).first(arity(primitive))) {
        operands.push_back(results[place].name);
        result.has_rows |= results[place].has_rows;
        result.has_columns |= results[place].has_columns;
      }
      result.name = lower_primitive(onnx, primitive, operands);
    }
    results.push_back(result);
  }
  std::vector<Elements> outputs;
  for (const int place : function.outputs) outputs.push_back(results[place]);
  return outputs;
}

Names lower(const ops::Elementwise& op, const OpSite& site) {
  if (const auto cell = Cell::ending_in(site.out[0])) return cell->lower_step(site.lowering);
  OnnxGraph& onnx = site.onnx;
  const Index width = site.out[0].type().width / op.output_blocks[0];
  std::vector<Elements> inputs;
  Name rows;
  for (std::size_t at = 0; at < site.in.size(); ++at) {
    const Type type = site.in[at].type();
    const int blocks = op.input_blocks[at];
    const bool has_rows = type.layout == site.out[0].type().layout;
    const Name x = site.input(at);
    if (has_rows) rows = onnx.size(x, 0);
    for (int block = 0; block < blocks; ++block) {
      inputs.push_back({blocks == 1 ? x : onnx.slice(x, 1, block * width, width), has_rows,
                        type.width == blocks * width});
    }
  }
  const std::vector<Elements> results = lower_function(onnx, op.function, inputs);
  Names outputs;
  for (auto result = results.begin(); const int blocks : op.output_blocks) {
    Names parts;
    for (; std::ssize(parts) < blocks; ++result) {
      const bool is_whole = result->has_rows && result->has_columns;
      parts.push_back(is_whole ? result->name : onnx.spread(result->name, rows, width));
    }
    outputs.push_back(onnx.concat(parts, 1));
  }
  return outputs;
}

Names lower(const ops::Constant& op, const OpSite& site) {
  const Name value = site.onnx.real(static_cast<float>(op.value));
  return {site.onnx.spread(value, site.lowering.rows(op.type.layout), op.type.width)};
}

// Ops on each row alone.

Names lower(const ops::Dropout& /*op*/, const OpSite& site) { return {site.input(0)}; }

Names lower(const ops::Fence& /*op*/, const OpSite& site) { return {site.input(0)}; }

Names lower(const ops::MatMul& op, const OpSite& site) {
  Names operands;
  for (const Value input : site.in) operands.push_back(site.lowering(input));
  return {site.onnx.op("Gemm", operands, {{"transB", Index{op.transposed ? 1 : 0}}})};
}

Names lower(const ops::Normalize& op, const OpSite& site) {
  const Index width = site.in[0].type().width;
  const Name ones = site.onnx.add_weights({width}, std::vector<float>(width, 1));
  return {site.onnx.op("LayerNormalization", {site.input(0), ones},
                       {{"epsilon", static_cast<float>(op.epsilon)}})};
}

Names lower(const ops::Softmax& /*op*/, const OpSite& site) {
  return {site.onnx.op("Softmax", {site.input(0)})};
}

Index axis_of(ops::Axis axis) { return axis == ops::Axis::kRows ? 0 : 1; }

Names lower(const ops::Concat& op, const OpSite& site) {
  Names parts;
  for (const Value part : site.in) parts.push_back(site.lowering(part));
  return {site.onnx.concat(parts, axis_of(op.axis))};
}

Names lower(const ops::Split& op, const OpSite& site) {
  if (site.out.size() == 1) return {site.input(0)};
  Names parts;
  for (std::size_t at = 0; at < site.out.size(); ++at) {
    parts.push_back(site.onnx.slice(site.input(0), axis_of(op.axis), op.starts[at],
                                    op.starts[at + 1] - op.starts[at]));
  }
  return parts;
}

Names lower(const ops::Lookup& /*op*/, const OpSite& site) {
  const Name rows = site.onnx.op("Gather", {site.input(0), site.input(1)});
  if (site.in[1].type().width == 1) return {rows};
  return {site.onnx.reshape(rows, {-1, site.out[0].type().width})};
}

Names lower(const ops::PairwiseDots& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Index count = site.in[0].type().width / op.dim;
  Ints below_diagonal;
  for (Index row = 1; row < count; ++row) {
    for (Index col = 0; col < row; ++col) below_diagonal.push_back(row * count + col);
  }
  const Name vectors = onnx.reshape(site.input(0), {-1, count, op.dim});
  const Name dots = onnx.op("MatMul", {vectors, onnx.transpose(vectors, {0, 2, 1})});
  return {onnx.op("Gather", {onnx.reshape(dots, {-1, count * count}), onnx.ints(below_diagonal)},
                  {{"axis", Index{1}}})};
}

// Ops over sequences.

/// `x` is [N, T, width].
Name pool(OnnxGraph& onnx, const Name& x, const Level& level, PoolKind kind) {
  const auto sum_where = [&](const Name& counts) {
    return onnx.op("ReduceSum", {onnx.zero_unless(counts, x), onnx.ints({1})}, {drops_axis()});
  };
  if (kind == PoolKind::kSum) return sum_where(level.is_real);
  if (kind == PoolKind::kFirst) return sum_where(level.is_first);
  if (kind == PoolKind::kLast) return sum_where(level.is_last);
  if (kind == PoolKind::kMean) {
    const Name counts = onnx.cast(onnx.op("Max", {level.lengths, onnx.integer(1)}), FLOAT);
    return onnx.op("Div", {sum_where(level.is_real), onnx.unsqueeze(counts, 1)});
  }
  const Name real = onnx.op("Where", {level.is_real, x, onnx.real(kLowest)});
  return onnx.zero_unless(level.is_filled,
                          onnx.op("ReduceMax", {real}, {{"axes", Ints{1}}, drops_axis()}));
}

Names lower(const ops::Pool& op, const OpSite& site) {
  const Value x = site.in[0];
  const Graph& graph = x.graph();
  const Level& level = site.lowering.level(x.type().layout);
  if (graph.op_of<ops::Repack>(x) != nullptr) {
    // This is how Scan::last takes a state, which an LSTM node gives only for the last step.
    const Value next = x.inputs().front();
    const PoolKind end =
        graph.layout(next.type().layout).reversed ? PoolKind::kFirst : PoolKind::kLast;
    if (const auto last = op.kind == end ? site.lowering.last_of(next) : std::nullopt) {
      return {site.onnx.zero_unless(level.is_filled, *last)};
    }
  }
  return {pool(site.onnx, site.lowering.unfolded(x), level, op.kind)};
}

Names lower(const ops::PooledLookup& op, const OpSite& site) {
  const Level& level = site.lowering.level(site.in[1].type().layout);
  const Name rows = site.onnx.op("Gather", {site.input(0), site.input(1)});
  return {pool(site.onnx, level.unfold(site.onnx, rows, site.out[0].type().width), level, op.kind)};
}

Names lower(const ops::Expand& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Name shape = onnx.concat({site.lowering.level(op.sequences).extent, onnx.ints({1})}, 0);
  const Name repeated = onnx.op("Expand", {onnx.unsqueeze(site.input(0), 1), shape});
  return {onnx.reshape(repeated, {-1, site.out[0].type().width})};
}

Names lower(const ops::Repack& /*op*/, const OpSite& site) { return {site.input(0)}; }

Names lower(const ops::WhereEmpty& /*op*/, const OpSite& site) {
  const Level& level = site.lowering.level(site.in[1].type().layout);
  return {site.onnx.op("Where", {level.is_filled, site.onnx.real(0), site.input(0)})};
}

Names lower(const ops::SparseInput& op, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  const Level& level = site.lowering.level(site.in[0].type().layout);
  const auto by_sequence = [&](const Name& x) { return onnx.op("Reshape", {x, level.extent}); };
  // Padding goes to a spare column.
  const Name places = onnx.op(
      "Where", {by_sequence(level.is_real), by_sequence(site.input(0)), onnx.integer(op.width)});
  const Name fill = onnx.spread(onnx.real(static_cast<float>(op.fill)), level.count, op.width + 1);
  const Name rows =
      onnx.op("ScatterElements", {fill, places, by_sequence(site.input(1))}, {{"axis", Index{1}}});
  return {onnx.slice(rows, 1, 0, op.width)};
}

Names lower(const ops::Attention& /*op*/, const OpSite& site) {
  OnnxGraph& onnx = site.onnx;
  OnnxGraph& outermost = site.lowering.outermost();
  const Level& memory = site.lowering.level(site.in[1].type().layout);
  const Name keys = site.lowering.unfolded(site.in[1]);
  // An empty memory has equal shares of its padding, and so gives zeros.
  const Name values = outermost.zero_unless(memory.is_real, site.lowering.unfolded(site.in[2]));
  const Name is_real = outermost.transpose(memory.is_real, {0, 2, 1});
  const Name shape =
      outermost.concat({memory.count, outermost.ints({-1, site.in[0].type().width})}, 0);
  const Name queries = onnx.op("Reshape", {site.input(0), shape});

  Name scores;  // [N, queries, T]
  if (site.in.size() == 3) {
    scores = onnx.op("MatMul", {queries, outermost.transpose(keys, {0, 2, 1})});
  } else {
    const Name sums = onnx.op("Add", {onnx.unsqueeze(queries, 2), outermost.unsqueeze(keys, 1)});
    const Name terms = onnx.op("Mul", {onnx.op("Tanh", {sums}), site.input(3)});
    scores = onnx.op("ReduceSum", {terms, onnx.ints({3})}, {drops_axis()});
  }
  const Name shares = onnx.op("Softmax", {onnx.op("Where", {is_real, scores, onnx.real(kLowest)})});
  return {onnx.reshape(onnx.op("MatMul", {shares, values}), {-1, site.out[0].type().width})};
}

template <class Kind, class... Others>
Names lower_one_of(const Op& op, const OpSite& site) {
  if (const auto* kind = dynamic_cast<const Kind*>(&op)) return lower(*kind, site);
  if constexpr (sizeof...(Others) > 0) return lower_one_of<Others...>(op, site);
  throw InputError("the op '{}' cannot be exported to ONNX", op.name());
}

}  // namespace

Names lower_op(const Op& op, const OpSite& site) {
  return lower_one_of<ops::Attention, ops::CachedAttention, ops::Concat, ops::Constant,
                      ops::Dropout, ops::Earlier, ops::Elementwise, ops::Expand, ops::Fence,
                      ops::LayerNorm, ops::Lookup, ops::MatMul, ops::MultiHeadAttention,
                      ops::Normalize, ops::PairwiseDots, ops::Pool, ops::PooledLookup,
                      ops::Positions, ops::Repack, ops::Rotate, ops::Sinusoids, ops::Softmax,
                      ops::SparseInput, ops::Split, ops::Unfold, ops::WhereEmpty>(op, site);
}

}  // namespace troupe::onnx
