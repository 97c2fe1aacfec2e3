#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "core/base/dtype.h"
#include "core/data/io/text.h"

namespace troupe::data {

/// A column that is looked for by name.
struct Heading {
  std::string name;
  bool is_needed = true;
};

/// Where some columns are among the names of a table's.
struct Header {
  static constexpr int kUnnamed = -1;
  /// In bytes. A longer cell is text, whose faults are found when it is read as such.
  static constexpr std::size_t kLongestName = 1000;

  Header() = default;
  /// A name in another case serves if none is spelt alike.
  Header(std::span<const Heading> headings, Tokens cells, std::string_view between)
      : names(std::move(cells)), delimiter(between) {
    for (std::string& name : names) {
      if (name.size() <= kLongestName) name = composed(name);
    }
    for (const Heading& heading : headings) {
      auto found = std::ranges::find(names, heading.name);
      if (found == names.end()) {
        found = std::ranges::find(names, lowercase(heading.name), lowercase);
      }
      if (found == names.end() && heading.is_needed && !lacking) lacking = places.size();
      places.push_back(found == names.end() ? kUnnamed : static_cast<int>(found - names.begin()));
    }
  }

  [[nodiscard]] Index columns_found() const {
    return std::ssize(places) - std::ranges::count(places, kUnnamed);
  }
  [[nodiscard]] std::pair<Index, Index> merit() const {
    return {columns_found(), std::ssize(names)};
  }

  Tokens names;
  std::string delimiter;
  Index line = 0;
  std::vector<int> places;             ///< Each column's among the names.
  std::optional<std::size_t> lacking;  ///< The first column that is needed and not there.
};

}  // namespace troupe::data
