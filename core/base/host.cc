#include "core/base/host.h"

#include <fmt/ranges.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>

#include "core/base/environment.h"
#include "core/base/error.h"

namespace troupe {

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

Path temporary_folder(const Path& otherwise) {
  const Path chosen = environment(kTemporaryVariable).value_or(environment("TMPDIR").value_or(""));
  return chosen.empty() ? otherwise : chosen;
}

}  // namespace troupe
