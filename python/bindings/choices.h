#pragma once

#include <algorithm>
#include <initializer_list>

#include "core/base/error.h"
#include "core/base/suggest.h"

namespace troupe::python {

/// Python names an enum's values by strings. `names` are in the enum's order.
template <class Enum>
Enum choose(std::string_view what, std::string_view name,
            std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  const std::vector<std::string> known(names.begin(), names.end());
  throw InputError("there is no {} '{}'; {}", what, name, suggest(name, known));
}

}  // namespace troupe::python
