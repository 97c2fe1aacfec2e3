#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/op_kind.h"
#include "kernels/expr/expression.h"

namespace troupe::ops {

/// All element-wise work. Each input and output is some blocks of columns side by side, all of one
/// width, and the blocks in order are the function's inputs and outputs. An input of one fixed row
/// stands for every row.
struct Elementwise : OpKind<Elementwise> {
  /// For each of a node's values, its blocks.
  using Blocks = std::vector<expr::Exprs>;

  expr::Function function;
  std::vector<int> input_blocks;
  std::vector<int> output_blocks;
  bool broadcasts_columns = false;  ///< Whether an input of one column stands for every column.
  static constexpr std::tuple kAttributes{
      Attribute("function", &Elementwise::function),
      Attribute("input_blocks", &Elementwise::input_blocks),
      Attribute("output_blocks", &Elementwise::output_blocks),
      Attribute("broadcasts_columns", &Elementwise::broadcasts_columns)};

  /// Takes the function from a trace. The op has no gradient.
  void define(std::string name, const expr::Trace& trace, const Blocks& in, const Blocks& out);
  /// Derives the gradient too. What that needs and would be costly to compute again becomes one
  /// more output, which the executor leaves out where nothing reads it.
  void define_with_gradient(std::string name, expr::Trace& trace, const Blocks& in, Blocks out);

  [[nodiscard]] std::string_view name() const override { return name_; }
  /// Only where the name does not tell the function.
  [[nodiscard]] std::vector<std::string> describe_attributes(const Graph& graph) const override;
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  [[nodiscard]] bool may_overwrite(int /*input*/) const override {
    return function.outputs.size() == 1;
  }
  void run(const OpCall& call) const override;

 private:
  /// Its numbers count in the gradients of the outputs, and then in the list that each names.
  struct Gradient {
    std::shared_ptr<const Elementwise> op;  ///< Null if nothing has to be computed.
    std::vector<int> reads;                 ///< The op's inputs: the node's inputs and outputs.
    std::vector<int> results;               ///< By input, or absent: the op's outputs.
    int given = 0;                          ///< How many gradients of outputs there are.
  };

  std::string name_;
  std::optional<Gradient> gradient_;
};

/// An op of single blocks with one output, and with its gradient.
std::shared_ptr<const Elementwise> make_elementwise(
    std::string name, int input_count, const std::function<expr::Expr(const expr::Exprs&)>& body);

/// A formula as `ops::formula` takes it, read once to be applied often.
struct Formula {
  explicit Formula(std::string_view text);

  std::vector<std::string> names;  ///< Of the op's inputs, in the order of their first use.
  std::shared_ptr<const Elementwise> op;
};

struct Constant final : OpKind<Constant> {
  Type type;
  double value = 0;
  static constexpr std::tuple kAttributes{Attribute("type", &Constant::type),
                                          Attribute("value", &Constant::value)};

  [[nodiscard]] std::string_view name() const override { return "constant"; }
  [[nodiscard]] std::shared_ptr<const Op> for_layout(LayoutId layout) const override;
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& /*call*/) const override {
    return {};
  }
  void run(const OpCall& call) const override;
};

}  // namespace troupe::ops
