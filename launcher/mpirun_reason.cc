#include "launcher/mpirun_reason.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <vector>

namespace troupe::launcher {
namespace {

constexpr std::array kNoticesOfAnEnd{"Primary job terminated normally",
                                     "detected that one or more processes exited",
                                     "noticed that process rank", "has exited due to process rank"};

/// Open MPI sets each of its messages between two of these.
bool is_rule(const std::string& word) {
  return word.size() > 20 && word.find_first_not_of('-') == std::string::npos;
}

bool is_notice(const std::string& message) {
  return std::ranges::any_of(kNoticesOfAnEnd, [&](const char* notice) {
    return message.find(notice) != std::string::npos;
  });
}

/// mpirun and the ssh that it forks both set the latter's process group, and it warns if it is
/// second.
std::string without_harmless_warnings(const std::string& messages) {
  std::string kept;
  std::istringstream lines(messages);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(": Warning: setpgid(") == std::string::npos) kept += line + '\n';
  }
  return kept;
}

}  // namespace

std::string reason_in(const std::string& messages) {
  std::vector<std::string> parts(1);
  std::string text = without_harmless_warnings(messages);
  std::ranges::replace(text, '\0', ' ');  // Open MPI 5 ends a message with one.
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (is_rule(word)) {
      parts.emplace_back();
    } else {
      parts.back() += parts.back().empty() ? word : " " + word;
    }
  }
  std::erase_if(parts, [](const std::string& part) { return part.empty() || is_notice(part); });
  std::string reason = fmt::format("{}", fmt::join(parts, " "));
  if (reason.ends_with('.')) reason.pop_back();
  return reason;
}

bool is_lost_daemon(const std::string& reason) {
  return reason.find("lost communication with a remote daemon") != std::string::npos;
}

}  // namespace troupe::launcher
