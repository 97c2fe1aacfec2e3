#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/error.h"

namespace troupe::nn {

/// The options of a layer by key, as core/config/config.proto lists them and with the defaults
/// filled in. Every key that the layer's kind has is declared, given or not, so that a definition
/// which asks for another one fails at once.
class Options {
 public:
  /// A single value is a list of one, and an option that was not given is empty.
  struct Entry {
    std::vector<double> numbers;     ///< Truth values too.
    std::vector<std::string> texts;  ///< The names of choices too.
    std::vector<Options> parts;      ///< Nested options. In a mapping, each has its name as `key`.
  };

  Entry& declare(const std::string& key) { return entries_[key]; }

  [[nodiscard]] bool has(std::string_view key) const {
    const Entry& found = entry(key);
    return !found.numbers.empty() || !found.texts.empty() || !found.parts.empty();
  }

  // One that was not given is zero, false or empty.

  [[nodiscard]] double number(std::string_view key) const {
    return has(key) ? entry(key).numbers.at(0) : 0;
  }
  [[nodiscard]] Index integer(std::string_view key) const {
    return static_cast<Index>(number(key));
  }
  [[nodiscard]] bool flag(std::string_view key) const { return number(key) != 0; }
  [[nodiscard]] std::string text(std::string_view key) const {
    return has(key) ? entry(key).texts.at(0) : "";
  }

  [[nodiscard]] std::vector<Index> integers(std::string_view key) const {
    return {entry(key).numbers.begin(), entry(key).numbers.end()};
  }
  [[nodiscard]] const std::vector<std::string>& texts(std::string_view key) const {
    return entry(key).texts;
  }
  [[nodiscard]] const std::vector<Options>& parts(std::string_view key) const {
    return entry(key).parts;
  }

 private:
  [[nodiscard]] const Entry& entry(std::string_view key) const {
    const auto found = entries_.find(key);
    if (found == entries_.end()) throw Error("the schema has no option '{}' for this layer", key);
    return found->second;
  }

  std::map<std::string, Entry, std::less<>> entries_;
};

/// The value of an enum whose values have these names, in their order.
template <class Enum>
Enum choice_named(std::string_view name, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("unknown value '{}'", name);
  return static_cast<Enum>(found - names.begin());
}

}  // namespace troupe::nn
