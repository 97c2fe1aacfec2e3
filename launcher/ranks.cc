#include "launcher/ranks.h"

#include "core/base/error.h"
#include "launcher/devices.h"

namespace troupe::launcher {

Ranks ranks_to_start(const Arguments& arguments) {
  if (!arguments.is_job()) return {};
  const bool is_program = arguments.command == Arguments::Command::kRun;
  if (!arguments.hosts && !arguments.hostfile) {
    // Only a program itself knows whether it wants GPUs.
    const int workers = arguments.workers || is_program ? arguments.workers.value_or(1)
                                                        : default_workers(arguments);
    return {workers + arguments.servers, arguments.servers, {}, is_program};
  }
  const int asked = arguments.workers.value_or(1) + arguments.servers;
  Hosts hosts = arguments.hosts ? parse_hosts(*arguments.hosts)
                                : read_hostfile(arguments.hostfile.value_or(""));
  const int slots = slot_count(hosts);
  if (asked > slots) {
    throw InputError("the hosts have room for {} rank{}, but the workers and servers are {}", slots,
                     slots == 1 ? "" : "s", asked);
  }
  return {arguments.workers ? asked : slots, arguments.servers,
          are_all_local(hosts) ? Hosts() : std::move(hosts), is_program};
}

}  // namespace troupe::launcher
