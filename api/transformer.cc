#include <troupe/transformer.h>

#include "api/recipes.h"
#include "core/base/numbers_from.h"
#include "core/nn/transformer.h"
#include "core/ops/convolution.h"
#include "core/ops/layer_norm.h"
#include "core/ops/ops.h"

namespace troupe::api {
namespace {

using detail::Attributes;
using detail::Cost;
using detail::Inputs;
using detail::make_recipe;
using detail::record_by;
using detail::Recorded;
using detail::Recording;
using detail::to_attribute;
using detail::to_number;
using Role = Recipe::Role;

AttentionPattern pattern_of(const AttentionOptions& options) {
  return {options.heads, options.key_heads == 0 ? options.heads : options.key_heads, options.causal,
          options.window};
}

}  // namespace

Expr multi_head_attend(const Operand& queries, const Operand& keys, const Operand& values,
                       const AttentionOptions& options) {
  static const RecipePtr recipe = make_recipe(
      "multi_head_attend", {Role::kRows, Role::kSequence}, Cost::kDear,
      [](Inputs in, Attributes with) {
        return ops::multi_head_attend(in[0], in[1], in[2],
                                      {with[0], with[1], with[2] != 0, with[3]},
                                      {to_number(with[4]), "", in[3]});
      },
      Recipe::Data::kIds);
  const AttentionPattern pattern = pattern_of(options);
  const auto add = [&](Recording& graph, Recorded q, Recorded k, Recorded v) {
    if ((pattern.causal || pattern.window > 0) && q.ref.rows != k.ref.rows) {
      throw InputError("causal or windowed attention needs a key for each query, got {} and {}",
                       k.ref.rows, q.ref.rows);
    }
    const std::array attributes{pattern.heads, pattern.key_heads, Index{pattern.causal ? 1 : 0},
                                pattern.window, to_attribute(options.dropout)};
    return graph.trace().add(
        recipe, {std::array{q.ref, k.ref, v.ref}, attributes, graph.draw_row_keys(q.ref.rows)});
  };
  return record_by(add, queries, keys, values);
}

Expr add_sinusoids(const Operand& x, Index first) {
  static const RecipePtr recipe = make_recipe(
      "add_sinusoids", {Role::kRows}, Cost::kDear,
      [](Inputs in, Attributes) {
        return ops::add(in[0], ops::sinusoids(in[1], in[0].type().dtype, in[0].type().width));
      },
      Recipe::Data::kIds);
  const auto add = [&](Recording& graph, Recorded rows) {
    return graph.trace().add(recipe,
                             {{&rows.ref, 1}, {}, numbers_from(first, first + rows.ref.rows)});
  };
  return record_by(add, x);
}

Expr rotate(const Operand& x, Index heads, Index first, double base) {
  static const RecipePtr recipe = make_recipe(
      "rotate", {Role::kRows}, Cost::kDear,
      [](Inputs in, Attributes with) {
        const Type type = in[0].type();
        const Index size = check_heads({with[0], with[0]}, type.width);
        const Value waves = ops::sinusoids(in[1], type.dtype, size, to_number(with[1]));
        return ops::rotate(in[0], waves, with[0]);
      },
      Recipe::Data::kIds);
  const auto add = [&](Recording& graph, Recorded rows) {
    return graph.trace().add(recipe, {{&rows.ref, 1},
                                      std::array{heads, to_attribute(base)},
                                      numbers_from(first, first + rows.ref.rows)});
  };
  return record_by(add, x);
}

Expr rms_norm(const Operand& x, const Operand& weight, double epsilon) {
  static const RecipePtr recipe = make_recipe(
      "rms_norm", {Role::kRows, Role::kShared}, Cost::kDear,
      [](Inputs in, Attributes with) { return ops::rms_norm(in[0], in[1], to_number(with[0])); });
  const auto add = [&](Recording& graph, Recorded rows, Recorded scale) {
    return graph.trace().add(recipe,
                             {std::array{rows.ref, scale.ref}, std::array{to_attribute(epsilon)}});
  };
  return record_by(add, x, weight);
}

Expr convolve(const Operand& x, const Operand& weights, const ConvolutionOptions& options) {
  // The first operand is never computed. It only has as many rows as the result.
  static const RecipePtr recipe = make_recipe(
      "convolve", {Role::kRows, Role::kSequence, Role::kShared}, Cost::kDear,
      [](Inputs in, Attributes with) {
        return ops::convolve(in[1], in[2], {}, {with[0], with[1], with[2], with[3] != 0},
                             in[0].type().layout);
      });
  const auto add = [&](Recording& graph, Recorded rows, Recorded kernel) {
    if (kernel.width % rows.width != 0) {
      throw InputError("convolve: weights {} wide are no whole number of rows of {}", kernel.width,
                       rows.width);
    }
    const ops::Taps taps{kernel.width / rows.width, options.dilation, options.stride};
    ops::check_taps(taps);
    const Trace::Ref like = rows.ref.slice(0, ceil_div(rows.ref.rows, taps.stride));
    return graph.trace().add(recipe, {std::array{like, rows.ref, kernel.ref},
                                      std::array{taps.count, taps.dilation, taps.stride,
                                                 Index{options.causal ? 1 : 0}}});
  };
  return record_by(add, x, weights);
}

/// The whole stack is one call, which the builder that configs use expands once for each batch. Its
/// operands are x, the memory or else x again, and the parameters.
class detail::TransformerProgram {
 public:
  TransformerProgram(const std::shared_ptr<ModelState>& model, const std::string& name, Index width,
                     Index memory_width, const nn::TransformerOptions& options)
      : width_(width), memory_width_(memory_width) {
    std::vector<std::string> names;
    model->declare([&](ParameterRegistry& registry) {
      troupe::Graph& graph = registry.graph();
      const auto sequences = [&](Index cols) {
        const LayoutId layout = graph.nested_layout("rows", graph.examples_layout());
        return graph.leaf("x", {.dtype = model->dtype(), .layout = layout, .width = cols});
      };
      nn::Scope scope(registry, name, model->dtype());
      nn::transformer(scope, sequences(width), options,
                      memory_width > 0 ? sequences(memory_width) : Value());
      names = scope.declared();
    });
    for (const std::string& one : names) {
      parameters_.push_back(Access::parameter(model, model->registry().index_of(one)));
    }
    const auto build = [=](Inputs in, Attributes) {
      nn::Scope scope(in.subspan(2), name);
      return nn::transformer(scope, in[0], options, memory_width > 0 ? in[1] : Value(), in.back());
    };
    recipe_ = make_recipe("transformer", {Role::kRows, Role::kSequence, Role::kShared}, Cost::kDear,
                          build, Recipe::Data::kIds);
  }

  [[nodiscard]] Expr run(const Operand& x, const Operand* memory) const {
    const auto add = [&](Recording& graph, Recorded rows, Recorded other) {
      if ((memory != nullptr) != (memory_width_ > 0)) {
        throw InputError("a transformer takes a memory if, and only if, it has a memory_width");
      }
      if (rows.width != width_ || (memory != nullptr && other.width != memory_width_)) {
        throw InputError("the transformer takes rows of {}, got {}",
                         rows.width != width_ ? width_ : memory_width_,
                         rows.width != width_ ? rows.width : other.width);
      }
      std::vector operands{rows.ref, other.ref};
      for (const Parameter& parameter : parameters_) operands.push_back(graph.leaf(parameter));
      return graph.trace().add(recipe_, {operands, {}, graph.draw_row_keys(rows.ref.rows)});
    };
    return record_by(add, x, memory != nullptr ? *memory : x);
  }

 private:
  Index width_;
  Index memory_width_;
  std::vector<Parameter> parameters_;
  RecipePtr recipe_;
};

// The public enums are cast to the library's own.
static_assert(static_cast<int>(TransformerOptions::Positions::kNone) ==
              static_cast<int>(nn::PositionKind::kNone));
static_assert(static_cast<int>(TransformerOptions::Norm::kRms) ==
              static_cast<int>(nn::NormKind::kRms));

Transformer::Transformer(Model& model, const std::string& name, Index width,
                         const TransformerOptions& options, Where where) {
  const nn::TransformerOptions own{
      .layers = options.layers,
      .pattern = pattern_of(options.attention),
      .feed = {options.inner, options.activation, options.gated, options.bias},
      .norm = static_cast<nn::NormKind>(options.norm),
      .norm_first = options.norm_first,
      .epsilon = options.epsilon,
      .positions = static_cast<nn::PositionKind>(options.positions),
      .max_length = options.max_length,
      .rotary_base = options.rotary_base,
      .dropout = options.dropout,
      .attention_dropout = options.attention.dropout,
      .recompute = options.recompute};
  detail::blame(where, [&] {
    if (width < 1 || options.layers < 1 || options.memory_width < 0) {
      throw InputError("a transformer needs at least one layer, and widths of at least 1");
    }
    constexpr Index kMostLayers = 1024;
    detail::check_at_most("a transformer's layers", options.layers, kMostLayers);
    detail::check_at_most(
        "a transformer's size",
        std::max({width, options.inner, options.memory_width, options.max_length}));
    program_ = std::make_shared<detail::TransformerProgram>(detail::Access::state(model), name,
                                                            width, options.memory_width, own);
  });
}

Expr Transformer::operator()(const Operand& x) const { return program_->run(x, nullptr); }

Expr Transformer::operator()(const Operand& x, const Operand& memory) const {
  return program_->run(x, &memory);
}

}  // namespace troupe::api
