#pragma once

// What the API's ops share: how they make their recipes, and record their calls.

#include <bit>
#include <functional>
#include <span>

#include "api/recording.h"

namespace troupe::api::detail {

using Attributes = std::span<const Index>;
using Inputs = std::span<const Value>;

inline Index to_attribute(double number) { return std::bit_cast<Index>(number); }
inline double to_number(Index attribute) { return std::bit_cast<double>(attribute); }

/// See Recipe::is_cheap.
enum class Cost : bool { kDear, kCheap };

/// For a builder with one output.
inline RecipePtr make_recipe(std::string name, std::vector<Recipe::Role> roles, Cost cost,
                             std::function<Value(Inputs, Attributes)> build,
                             Recipe::Data data = Recipe::Data::kNone) {
  return std::make_shared<const Recipe>(Recipe{
      std::move(name), std::move(roles),
      [one = std::move(build)](Inputs in, Attributes with) { return std::vector{one(in, with)}; },
      data, cost == Cost::kCheap});
}

/// An operand with its place in the trace.
struct Recorded {
  Trace::Ref ref;
  Index width = 0;
};

/// For a call that depends on its operands' shapes. `add` is given the graph and the operands, and
/// returns the call that it has added.
template <class Add, class... More>
Expr record_by(const Add& add, const Operand& first, const More&... more) {
  return blame(Access::where(first), [&] {
    const std::shared_ptr<Recording>& graph = Recording::of({&first, &more...});
    const auto find = [&](const Operand& operand) {
      const Trace::Ref ref = graph->ref(operand);
      return Recorded{ref, graph->trace().width(ref)};
    };
    return Access::expr(graph, add(*graph, find(first), find(more)...));
  });
}

}  // namespace troupe::api::detail
