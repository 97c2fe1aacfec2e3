#include "core/ops/formula_op.h"

#include <algorithm>

#include "core/ops/checks.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

std::string_view name_of(Activation activation) {
  constexpr std::array kNames{"identity", "sigmoid", "tanh", "relu", "elu", "hard_sigmoid"};
  return kNames.at(static_cast<std::size_t>(activation));
}

class Pointwise final : public Op {
 public:
  Pointwise(const FormulaOp& spec, const FormulaOptions& options)
      : spec_(spec), options_(options) {}

  [[nodiscard]] std::string_view name() const override {
    return spec_.formula == Formula::kActivate ? name_of(options_.activation) : spec_.name;
  }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    const auto is_broadcast = [&](Type type) {
      return spec_.broadcasts && is_single_row(graph, type);
    };
    const auto first_full = std::ranges::find_if_not(in, is_broadcast);
    Type block = first_full == in.end() ? in.front() : *first_full;
    block.width = in.back().width / std::data(spec_.input_blocks)[in.size() - 1];

    const int* blocks = spec_.input_blocks.begin();
    for (const Type& type : in) {
      if (!is_broadcast(type)) check_same_rows(graph, block, type);
      const Index expected = *blocks++ * block.width;
      if (type.width != expected) {
        throw InputError("{} should be {} wide to go with {}", graph.describe(type), expected,
                         graph.describe(in.back()));
      }
      if (type.kind == Kind::kDense) block.kind = Kind::kDense;
    }
    std::vector<Type> out;
    for (const int count : spec_.output_blocks) {
      out.push_back(block.with_width(count * block.width));
    }
    return out;
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return spec_.gradient == nullptr ? Op::differentiate(call) : spec_.gradient(call, options_);
  }

  [[nodiscard]] bool may_overwrite(int /*input*/) const override {
    return spec_.output_blocks.size() == 1 && *spec_.output_blocks.begin() == 1;
  }

  void run(const OpCall& call) const override {
    const Index rows = call.out[0].view.rows;
    const Index width = call.out[0].view.cols / *spec_.output_blocks.begin();
    kernels::Pointwise kernel{spec_.formula, options_};
    auto* input = kernel.inputs.data();
    for (const Operand& operand : call.in) {
      for (Index col = 0; col < operand.view.cols; col += width) {
        *input++ = operand.view.slice_cols(col, width).broadcast(rows);
      }
    }
    auto* output = kernel.outputs.data();
    for (const Result& result : call.out) {
      for (Index col = 0; col < result.view.cols; col += width) {
        *output++ = result.view.slice_cols(col, width);
      }
    }
    call.stream.launch(kernel);
  }

 private:
  const FormulaOp& spec_;
  FormulaOptions options_;
};

}  // namespace

std::vector<Value> FormulaOp::operator()(std::initializer_list<Value> inputs,
                                         const FormulaOptions& options) const {
  return inputs.begin()->graph().add(std::make_shared<Pointwise>(*this, options), inputs);
}

}  // namespace troupe
