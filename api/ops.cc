#include <troupe/ops.h>

#include "api/recipes.h"
#include "core/base/suggest.h"
#include "core/nn/similarity.h"
#include "core/ops/elementwise.h"
#include "core/ops/ops.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::Attributes;
using detail::blame;
using detail::Cost;
using detail::Inputs;
using detail::make_recipe;
using detail::Recording;
using detail::to_attribute;
using detail::to_number;
using enum Recipe::Role;

template <class... More>
Expr record(const RecipePtr& recipe, Attributes attributes, std::span<const Index> ids,
            const Operand& first, const More&... more) {
  return blame(Access::where(first), [&] {
    const std::shared_ptr<Recording>& graph = Recording::of({&first, &more...});
    const std::array refs{graph->ref(first), graph->ref(more)...};
    return Access::expr(graph, graph->trace().add(recipe, {refs, attributes, ids}));
  });
}

Expr record_with(Index attribute, const RecipePtr& recipe, const Operand& x) {
  return record(recipe, {&attribute, 1}, {}, x);
}

/// Calls `body` with the graph of x and its place there.
template <class Body>
auto with_ref(const Operand& x, const Body& body) {
  return blame(Access::where(x), [&] {
    const std::shared_ptr<Recording>& graph = Recording::of({&x});
    return body(graph, graph->ref(x));
  });
}

/// An intermediate result, at the line of the operand that it comes from.
Operand at_line_of(const Operand& operand, const Expr& expr) {
  return {expr, Access::where(operand)};
}

/// For a formula of the operand x and the number c, which is the call's attribute.
RecipePtr formula_with_number(std::string text) {
  const auto build = [text = std::move(text)](Inputs in, Attributes with) {
    const Value number = ops::constant_row(in[0], to_number(with[0]));
    return ops::formula(text, {{"x", in[0]}, {"c", number}});
  };
  return make_recipe("formula", {kRows}, Cost::kCheap, build);
}

/// A graph reads each text once, and its calls with that text then share a recipe and so merge.
const Recording::Formula& formula_in(Recording& graph, std::string_view text) {
  auto& known = graph.formulas();
  if (const auto found = known.find(text); found != known.end()) return found->second;
  ops::Formula parsed(text);
  const auto build = [op = parsed.op](Inputs in, Attributes) {
    return in[0].graph().add(op, in).front();
  };
  return known[std::string(text)] = {std::move(parsed.names),
                                     make_recipe("formula", {kAddend}, Cost::kCheap, build)};
}

const Operand& operand_named(const std::string& name, std::span<const NamedOperand> values) {
  const auto found = std::ranges::find(values, name, &NamedOperand::name);
  if (found != values.end()) return found->value;
  std::vector<std::string> names;
  for (const NamedOperand& value : values) names.emplace_back(value.name);
  throw InputError("the formula has no value '{}'; {}", name, suggest(name, names));
}

const RecipePtr& linear_recipe() {
  static const RecipePtr recipe =
      make_recipe("linear", {kRows, kShared, kAddend}, Cost::kDear, [](Inputs in, Attributes) {
        return ops::linear(in[0], in[1], in.size() == 3 ? in[2] : Value());
      });
  return recipe;
}

void split_into(const Operand& x, std::span<const Index> widths, std::span<Expr> parts) {
  static const auto recipe = std::make_shared<const Recipe>(
      Recipe{.name = "split",
             .roles = {kRows},
             .build = [](Inputs in, Attributes sizes) { return ops::split(in[0], sizes); },
             .is_cheap = true});
  const Expr first = record(recipe, widths, {}, x);
  for (Trace::Ref ref = Access::ref(first); Expr & part : parts) {
    part = Access::expr(Access::graph(first), ref);
    ++ref.output;
  }
}

}  // namespace

Expr operator+(const Operand& a, const Operand& b) {
  static const RecipePtr recipe = make_recipe(
      "add", {kAddend}, Cost::kCheap, [](Inputs in, Attributes) { return ops::add(in[0], in[1]); });
  return record(recipe, {}, {}, a, b);
}

Expr operator-(const Operand& a, const Operand& b) {
  static const RecipePtr recipe =
      make_recipe("subtract", {kAddend}, Cost::kCheap,
                  [](Inputs in, Attributes) { return ops::add(in[0], ops::scale(in[1], -1)); });
  return record(recipe, {}, {}, a, b);
}

Expr operator*(const Operand& a, const Operand& b) {
  static const RecipePtr recipe =
      make_recipe("multiply", {kAddend}, Cost::kCheap,
                  [](Inputs in, Attributes) { return ops::multiply(in[0], in[1]); });
  return record(recipe, {}, {}, a, b);
}

Expr operator+(const Operand& x, double term) {
  static const RecipePtr recipe =
      make_recipe("add", {kRows}, Cost::kCheap, [](Inputs in, Attributes with) {
        return ops::add(in[0], ops::constant_row(in[0], to_number(with[0])));
      });
  return record_with(to_attribute(term), recipe, x);
}

Expr operator*(const Operand& x, double factor) {
  static const RecipePtr recipe =
      make_recipe("scale", {kRows}, Cost::kCheap,
                  [](Inputs in, Attributes with) { return ops::scale(in[0], to_number(with[0])); });
  return record_with(to_attribute(factor), recipe, x);
}

Expr operator-(double term, const Operand& x) { return at_line_of(x, -x) + term; }

Expr activate(const Operand& x, Activation activation) {
  static const RecipePtr recipe =
      make_recipe("activate", {kRows}, Cost::kCheap, [](Inputs in, Attributes with) {
        return ops::activate(in[0], static_cast<troupe::Activation>(with[0]));
      });
  return record_with(static_cast<Index>(activation), recipe, x);
}

Expr formula(std::string_view text, const std::vector<NamedOperand>& values) {
  if (values.empty()) throw InputError("the formula '{}' was given no values", text);
  return blame(Access::where(values.front().value), [&] {
    const auto has_graph = [](const NamedOperand& one) {
      return Access::expr_in(one.value) != nullptr;
    };
    const auto guide = std::ranges::find_if(values, has_graph);
    const std::shared_ptr<Recording>& graph =
        Recording::of({&(guide == values.end() ? values.front() : *guide).value});
    const auto& [names, recipe] = formula_in(*graph, text);
    std::vector<Trace::Ref> refs;
    for (const std::string& name : names) refs.push_back(graph->ref(operand_named(name, values)));
    return Access::expr(graph, graph->trace().add(recipe, {refs}));
  });
}

Expr min(const Operand& x, double bound) {
  static const RecipePtr recipe = formula_with_number("min(x, c)");
  return record_with(to_attribute(bound), recipe, x);
}

Expr max(const Operand& x, double bound) {
  static const RecipePtr recipe = formula_with_number("max(x, c)");
  return record_with(to_attribute(bound), recipe, x);
}

Expr operator/(double dividend, const Operand& x) {
  static const RecipePtr recipe = formula_with_number("c / x");
  return record_with(to_attribute(dividend), recipe, x);
}

Expr dropout(const Operand& x, double rate) {
  static const RecipePtr recipe = make_recipe(
      "dropout", {kRows}, Cost::kCheap,
      [](Inputs in, Attributes with) { return ops::dropout(in[0], to_number(with[0]), in[1]); },
      Recipe::Data::kIds);
  const Index attribute = to_attribute(rate);
  const std::vector<Index> keys =
      with_ref(x, [](const auto& graph, Trace::Ref ref) { return graph->draw_row_keys(ref.rows); });
  return record(recipe, {&attribute, 1}, keys, x);
}

Expr linear(const Operand& x, const Operand& weights) {
  return record(linear_recipe(), {}, {}, x, weights);
}

Expr linear(const Operand& x, const Operand& weights, const Operand& addend) {
  return record(linear_recipe(), {}, {}, x, weights, addend);
}

Expr matmul(const Operand& x, const Operand& weights) {
  static const RecipePtr recipe =
      make_recipe("matmul", {kRows, kShared}, Cost::kDear,
                  [](Inputs in, Attributes) { return ops::matmul(in[0], in[1]); });
  return record(recipe, {}, {}, x, weights);
}

Expr dot(const Operand& a, const Operand& b) {
  static const RecipePtr recipe = make_recipe(
      "dot", {kAddend}, Cost::kDear,
      [](Inputs in, Attributes) { return ops::sum_columns(ops::multiply(in[0], in[1])); });
  return record(recipe, {}, {}, a, b);
}

Expr cosine(const Operand& a, const Operand& b) {
  static const RecipePtr recipe =
      make_recipe("cosine", {kAddend}, Cost::kDear,
                  [](Inputs in, Attributes) { return nn::cosine(in[0], in[1]); });
  return record(recipe, {}, {}, a, b);
}

Expr normalize(const Operand& x, double epsilon) {
  static const RecipePtr recipe = make_recipe(
      "normalize", {kRows}, Cost::kCheap,
      [](Inputs in, Attributes with) { return ops::normalize(in[0], to_number(with[0])); });
  return record_with(to_attribute(epsilon), recipe, x);
}

Expr softmax(const Operand& x) {
  static const RecipePtr recipe = make_recipe(
      "softmax", {kRows}, Cost::kDear, [](Inputs in, Attributes) { return ops::softmax(in[0]); });
  return record(recipe, {}, {}, x);
}

Expr softmax_cross_entropy(const Operand& scores, const Ids& targets) {
  static const RecipePtr recipe = make_recipe(
      "softmax_cross_entropy", {kRows}, Cost::kDear,
      [](Inputs in, Attributes) { return ops::softmax_cross_entropy(in[0], in[1]); },
      Recipe::Data::kIds);
  with_ref(scores, [&](const auto& graph, Trace::Ref ref) {
    const Index classes = graph->trace().width(ref);
    for (const Index target : Access::ids(targets)) {
      if (target >= 0 && target < classes) continue;
      throw InputError("the target {} is out of range for {} classes", target, classes);
    }
  });
  return record(recipe, {}, Access::ids(targets), scores);
}

Expr concat(const std::vector<Expr>& parts, Where where) {
  static const RecipePtr recipe = make_recipe(
      "concat", {kRows}, Cost::kDear, [](Inputs in, Attributes) { return ops::concat(in); });
  return detail::record_list(recipe, parts, where);
}

std::vector<Expr> split(const Operand& x, const std::vector<Index>& widths) {
  std::vector<Expr> parts(widths.size());
  split_into(x, widths, parts);
  return parts;
}

void detail::split_evenly(const Operand& x, std::span<Index> widths, std::span<Expr> parts) {
  const Index width = with_ref(x, [&](const auto& graph, Trace::Ref ref) {
    const Index whole = graph->trace().width(ref);
    if (whole % std::ssize(parts) == 0) return whole / std::ssize(parts);
    throw InputError("split: a width of {} cannot be cut into {} equal parts", whole, parts.size());
  });
  std::ranges::fill(widths, width);
  split_into(x, widths, parts);
}

Expr stack(const std::vector<Expr>& parts, Where where) {
  static const RecipePtr recipe =
      make_recipe("stack", {kStacked}, Cost::kDear, [](Inputs in, Attributes) { return in[0]; });
  return detail::record_list(recipe, parts, where);
}

Expr rows(const Operand& x, Index first, Index count) {
  return with_ref(x, [&](const auto& graph, Trace::Ref ref) {
    if (first < 0 || count < 0 || count > ref.rows - first) {
      throw InputError("{} rows from row {} on are out of range for {} rows", count, first,
                       ref.rows);
    }
    return Access::expr(graph, ref.slice(first, count));
  });
}

Expr pool(const Operand& sequence, Pooling kind) {
  static const RecipePtr recipe = make_recipe(
      "pool", {kSequence}, Cost::kDear,
      [](Inputs in, Attributes with) { return ops::pool(in[0], static_cast<PoolKind>(with[0])); });
  return record_with(static_cast<Index>(kind), recipe, sequence);
}

Expr sum(const std::vector<Expr>& parts, Where where) {
  return pool({stack(parts, where), where}, Pooling::kSum);
}

Expr attend(const Operand& queries, const Operand& keys, const Operand& values) {
  static const RecipePtr recipe =
      make_recipe("attend", {kRows, kSequence}, Cost::kDear,
                  [](Inputs in, Attributes) { return ops::attend(in[0], in[1], in[2]); });
  return record(recipe, {}, {}, queries, keys, values);
}

// The public enums are cast to the library's own.
static_assert(static_cast<int>(Activation::kHardSigmoid) ==
              static_cast<int>(troupe::Activation::kHardSigmoid));
static_assert(static_cast<int>(Pooling::kLast) == static_cast<int>(PoolKind::kLast));

}  // namespace troupe::api
