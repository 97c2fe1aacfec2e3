#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "core/base/message.h"

namespace troupe {

/// Anything that goes wrong in Troupe. The message is fit to show to a user: see
/// `format_message`.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(format_message(format, std::forward<Args>(args)...)) {}
};

/// The fault lies in what the caller gave: arguments, config, model or data. A retry cannot help.
class InputError : public Error {
 public:
  using Error::Error;
};

/// What `errno` says, for a message.
inline std::string last_error() { return std::generic_category().message(errno); }

}  // namespace troupe
