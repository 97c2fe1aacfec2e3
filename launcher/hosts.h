#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/file.h"

namespace troupe::launcher {

struct Host {
  std::string name;
  int slots = 1;  ///< The ranks that it runs.
};

using Hosts = std::vector<Host>;

// Both throw InputError for a malformed entry. A host that is named again gets more slots.

/// Such as "a:2,b". A host without a number has one slot.
Hosts parse_hosts(std::string_view list);
/// A host on each line, as "a:2", "a slots=2" or "a". A # starts a comment.
Hosts read_hostfile(const Path& path);

int slot_count(const Hosts& hosts);

/// Whether there is no host but this machine.
bool are_all_local(const Hosts& hosts);

}  // namespace troupe::launcher
