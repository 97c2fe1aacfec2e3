#include "launcher/rank_arguments.h"

#include <cctype>
#include <charconv>

#include "core/base/environment.h"
#include "core/base/error.h"

namespace troupe::launcher {
namespace {

// Linux allows a variable 128 KiB, and a long list of files may have more.
constexpr std::size_t kBytesInVariable = 32 << 10;
constexpr char kEndOfArgument = ',';
constexpr char kEndOfList = '+';

std::string argument_variable(std::size_t part) { return fmt::format("TROUPE_ARGUMENTS_{}", part); }

/// Whether it means nothing to a shell, or to whatever else carries the environment.
bool is_plain(unsigned char sign) {
  return sign >= 0x80 || std::isalnum(sign) != 0 || sign == '/' || sign == '.' || sign == '_' ||
         sign == '-';
}

}  // namespace

std::vector<std::string> variables_for_arguments(std::span<char* const> arguments) {
  std::string text;
  for (const std::string_view argument : arguments) {
    for (const char sign : argument) {
      text += is_plain(sign) ? std::string(1, sign) : fmt::format("%{:02x}", int{sign});
    }
    text += kEndOfArgument;
  }
  text += kEndOfList;
  std::vector<std::string> variables;
  for (std::size_t first = 0; first < text.size(); first += kBytesInVariable) {
    variables.push_back(argument_variable(variables.size()) + "=" +
                        text.substr(first, kBytesInVariable));
  }
  return variables;
}

std::vector<std::string> arguments_from_launcher() {
  std::string text;
  for (std::size_t part = 0; !text.ends_with(kEndOfList); ++part) {
    const std::string name = argument_variable(part);
    const std::optional<std::string> value = environment(name.c_str());
    if (!value) throw Error("the launcher's {} did not reach this rank", name);
    text += *value;
  }
  std::vector<std::string> arguments;
  std::string argument;
  for (std::size_t at = 0; at + 1 < text.size(); ++at) {
    if (text[at] == kEndOfArgument) {
      arguments.push_back(std::exchange(argument, {}));
    } else if (text[at] == '%' && at + 3 < text.size()) {
      argument += '\0';
      std::from_chars(&text[at + 1], &text[at + 3], argument.back(), 16);
      at += 2;
    } else {
      argument += text[at];
    }
  }
  return arguments;
}

}  // namespace troupe::launcher
