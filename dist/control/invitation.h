#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::control {

/// How a rank finds its coordinator and proves that it belongs to the job. It is a secret, so it
/// travels in the environment or over MPI, and never in a command line.
struct Invitation {
  /// Throws InputError for a text that `to_text` did not make.
  static Invitation parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;

  std::string job;  ///< Random, like the token, but public.
  std::string token;
  std::uint16_t port = 0;
  std::vector<std::string> addresses;  ///< IPv4. A rank may be able to reach only some.
};

/// Where the launcher leaves it for the ranks.
inline constexpr const char* kInvitationVariable = "TROUPE_INVITATION";

}  // namespace troupe::control
