#include "dist/control/invitation.h"

#include <fmt/ranges.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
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

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string random_word() {
  std::array<std::uint8_t, 16> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0) throw Error("the system has no random bytes");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace troupe::control
