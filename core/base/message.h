#pragma once

// Users' text on its way to a terminal, a log or a table. It must stay text there, and stay short.

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace troupe {

/// Control characters other than tabs and newlines become JSON's escapes, such as \u001b, so JSON
/// stays JSON. So do Unicode's own line breaks. A byte that is not UTF-8 becomes \xHH.
std::string printable(std::string_view text);

/// The same with \t and \n, for one cell of one line. A backslash stays as it is, as in the tag
/// S\NP.
std::string as_cell(std::string_view text);

/// A cell that is short enough to quote. A long one loses its middle.
std::string excerpt(std::string_view text);

/// Printable, with a limit on the length of each line and of the whole.
std::string readable(std::string_view message);

std::string vformat_message(fmt::string_view format, fmt::format_args args);

/// Like fmt::format, but the result is readable, and an argument in quotes, '{}', is an excerpt.
template <class... Args>
std::string format_message(fmt::format_string<Args...> format, Args&&... args) {
  return vformat_message(format, fmt::make_format_args(args...));
}

}  // namespace troupe
