#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/config/config.pb.h"

namespace troupe::config {

/// Where each dotted key, such as "train.epochs", was written: "FILE:LINE" or "--set ...".
class Locations {
 public:
  explicit Locations(std::string file) { places_[""] = std::move(file); }

  void record(const std::string& key, std::string place) { places_[key] = std::move(place); }

  /// The text, after the key and its place, or else the place of the nearest key that holds it.
  [[nodiscard]] std::string message(const std::string& key, std::string_view text) const;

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

/// A config that fits the schema, with every default filled in.
struct Document {
  Config config;
  Locations locations;
  std::vector<std::string> removed_in_vain;  ///< Entries that a setting removed, but it never had.
};

/// Reads YAML, over any files that it `extends`, which are relative to `file_name`. Then it applies
/// settings of the form KEY=VALUE. An empty value removes the key.
Document parse_document(const std::string& yaml, const std::string& file_name,
                        std::span<const std::string> settings = {});

Document load_document(const Path& path, std::span<const std::string> settings = {});

/// YAML that reads back as the same config.
std::string to_yaml(const Config& config);

/// Each plain value or list by its dotted key, and the order of the layers, for telling two configs
/// apart.
std::map<std::string, std::string> flatten(const Config& config);
inline constexpr const char* kOrderOfLayers = "the order of the layers";

}  // namespace troupe::config
