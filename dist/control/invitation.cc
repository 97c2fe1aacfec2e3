#include "dist/control/invitation.h"

#include <fmt/ranges.h>

#include <sstream>

#include "core/base/error.h"

namespace troupe::control {

Invitation Invitation::parse(std::string_view text) {
  Invitation invitation;
  std::istringstream words{std::string(text)};
  words >> invitation.job >> invitation.token >> invitation.port;
  for (std::string address; words >> address;) invitation.addresses.push_back(address);
  if (invitation.addresses.empty()) {
    throw InputError("{} is set, but not by Troupe's launcher", kInvitationVariable);
  }
  return invitation;
}

std::string Invitation::to_text() const {
  return fmt::format("{} {} {} {}", job, token, port, fmt::join(addresses, " "));
}

}  // namespace troupe::control
