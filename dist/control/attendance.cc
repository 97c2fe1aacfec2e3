#include "dist/control/attendance.h"

#include <algorithm>
#include <utility>

#include "core/base/host.h"

namespace troupe::control {

Attendance attend(comm::Communicator& ranks, Supervision supervision, Reactions reactions) {
  constexpr std::string_view kWhat = "the start of the coordinator";
  const std::vector<std::string> hosts = ranks.allgather_text(host_name(), kWhat);
  const bool is_local = std::ranges::count(hosts, hosts.front()) == ranks.size();
  Attendance attendance;
  std::string text;
  ranks.agree(kWhat, [&] {
    if (ranks.rank() != 0) return;
    attendance.coordinator = std::make_unique<Coordinator>(
        ranks.size(), is_local ? Reach::kThisMachine : Reach::kAllHosts, std::move(supervision));
    text = attendance.coordinator->invitation().to_text();
  });
  const Invitation invitation = Invitation::parse(ranks.broadcast_text(text, kWhat));
  ranks.agree(kWhat, [&] {
    attendance.member = std::make_unique<Member>(invitation, ranks.rank(), std::move(reactions));
  });
  return attendance;
}

}  // namespace troupe::control
