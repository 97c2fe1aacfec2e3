#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace troupe {

/// Where each dotted key, such as "train.epochs", was written: "FILE:LINE" or "--set ...".
class Locations {
 public:
  explicit Locations(std::string file) { places_[""] = std::move(file); }

  void record(const std::string& key, std::string place) { places_[key] = std::move(place); }

  /// The text, after the key and its place, or else the place of the nearest key that holds it.
  [[nodiscard]] std::string message(const std::string& key, std::string_view text) const {
    std::string known = key;
    while (!places_.contains(known)) {
      const std::size_t dot = known.rfind('.');
      known.resize(dot == std::string::npos ? 0 : dot);
    }
    return fmt::format("{}: {}{}{}", places_.at(known), key, key.empty() ? "" : ": ", text);
  }

  template <class... Args>
  [[noreturn]] void fail(const std::string& key, fmt::format_string<Args...> format,
                         Args&&... args) const {
    throw InputError("{}", message(key, format_message(format, std::forward<Args>(args)...)));
  }

  /// Calls `body`, and puts the key and its place before the message of any InputError.
  template <class Body>
  decltype(auto) blame(const std::string& key, const Body& body) const {
    try {
      return body();
    } catch (const InputError& error) {
      fail(key, "{}", error.what());
    }
  }

 private:
  std::map<std::string, std::string> places_;
};

}  // namespace troupe
