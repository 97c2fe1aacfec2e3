#pragma once

// The rules of a state cell's step, for both ways of running one. A config's cell is traced once
// and becomes a loop in its graph. A program's is called at each position, so that it may branch.

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/error.h"
#include "core/base/suggest.h"

namespace troupe::nn {

/// `kind` is "input", "state" or "output". Asking for a name never creates it.
template <class V>
const V& cell_value(const std::map<std::string, V>& values, const std::string& name,
                    std::string_view kind) {
  if (const auto found = values.find(name); found != values.end()) return found->second;
  throw InputError("the cell has no {} '{}'; {}", kind, name, suggest_key(name, values));
}

template <class V>
void add_cell_value(std::map<std::string, V>& values, const std::string& name, V value,
                    std::string_view kind) {
  if (values.emplace(name, std::move(value)).second) return;
  throw InputError("the cell has two {}s named '{}'", kind, name);
}

/// Later reads in the step see the new value. `shape_of` gives what a state must keep, and
/// `describe` puts that in words.
template <class V, class ShapeOf, class Describe>
void set_cell_state(std::map<std::string, V>& states, const std::string& name, V next,
                    const ShapeOf& shape_of, const Describe& describe) {
  const auto before = shape_of(cell_value(states, name, "state"));
  if (const auto after = shape_of(next); after != before) {
    throw InputError("the state '{}' changes its shape over a step, from {} to {}", name,
                     describe(before), describe(after));
  }
  states[name] = std::move(next);
}

/// The one that gives the number of steps.
template <class V>
const V& first_step_input(const std::map<std::string, V>& inputs) {
  if (!inputs.empty()) return inputs.begin()->second;
  throw InputError("a cell needs a step input, which gives the number of steps");
}

}  // namespace troupe::nn
