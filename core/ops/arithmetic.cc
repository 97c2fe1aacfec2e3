#include <algorithm>
#include <array>

#include "core/base/suggest.h"
#include "core/ops/checks.h"
#include "core/ops/elementwise.h"
#include "core/ops/ops.h"
#include "kernels/expr/functions.h"
#include "kernels/expr/parser.h"

namespace troupe::ops {
namespace {

Value first_output_of(std::shared_ptr<const Op> op, std::initializer_list<Value> inputs) {
  return inputs.begin()->graph().add(std::move(op), inputs).front();
}

}  // namespace

std::shared_ptr<const Op> Constant::for_layout(LayoutId layout) const {
  return make_op<Constant>(type.with_layout(layout), value);
}

std::vector<Type> Constant::infer(const Graph& graph, std::span<const Type> /*in*/) const {
  check_real(graph, std::span(&type, 1));
  return {type};
}

void Constant::run(const OpCall& call) const {
  call.stream.launch(kernels::fill(call.out[0].view, value));
}

Value constant(Graph& graph, Type type, double value) {
  return graph.add(make_op<Constant>(type, value), {}).front();
}

Value sum_columns(Value x) { return linear(x, constant_row(x, 1)); }

Value constant_row(Value like, double value) {
  return constant(like.graph(), like.type().with_layout(like.graph().fixed_layout(1)), value);
}

Value add(Value a, Value b) {
  static const auto op = make_elementwise("add", 2, [](const auto& x) { return x[0] + x[1]; });
  return first_output_of(op, {a, b});
}

Value multiply(Value a, Value b) {
  static const auto op = make_elementwise("multiply", 2, [](const auto& x) { return x[0] * x[1]; });
  return first_output_of(op, {a, b});
}

Value scale(Value x, double factor) {
  return first_output_of(
      make_elementwise("scale", 1, [factor](const auto& in) { return in[0] * factor; }), {x});
}

Value activate(Value x, Activation activation) {
  static const auto all_ops = [] {
    std::array<std::shared_ptr<const Op>, static_cast<int>(Activation::kHardSigmoid) + 1> all;
    for (int number = 0; auto& op : all) {
      const std::string name(name_of(static_cast<Activation>(number++)));
      op = make_elementwise(name, 1, [&](const auto& in) { return expr::call(name, in); });
    }
    return all;
  }();
  if (activation == Activation::kIdentity) return x;
  return first_output_of(all_ops.at(static_cast<std::size_t>(activation)), {x});
}

Formula::Formula(std::string_view text) {
  expr::Trace trace;
  Elementwise::Blocks in;
  const expr::Expr result = expr::parse_formula(text, trace, [&](const std::string& name) {
    const auto number = std::ranges::find(names, name) - names.begin();
    if (number == std::ssize(names)) {
      names.push_back(name);
      in.push_back({trace.input()});
    }
    return in[number].front();
  });
  if (names.empty()) throw InputError("the formula '{}' needs a name, to give it a shape", text);
  auto made = std::make_shared<Elementwise>();
  made->broadcasts_columns = true;
  made->define_with_gradient("formula", trace, in, {{result}});
  op = std::move(made);
}

Value formula(std::string_view text, const std::function<Value(const std::string&)>& named) {
  const Formula parsed(text);
  std::vector<Value> inputs;
  for (const std::string& name : parsed.names) inputs.push_back(named(name));
  return inputs.front().graph().add(parsed.op, inputs).front();
}

Value formula(std::string_view text, const std::map<std::string, Value>& values) {
  return formula(text, [&](const std::string& name) {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    throw InputError("the formula has no value '{}'; {}", name, suggest_key(name, values));
  });
}

}  // namespace troupe::ops
