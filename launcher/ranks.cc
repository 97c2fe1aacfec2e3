#include "launcher/ranks.h"

#include <algorithm>
#include <csignal>

#include "core/base/error.h"
#include "kernels/cuda/gpus.h"

namespace troupe::launcher {
namespace {

/// Of a job on this machine that does not say: one for each GPU, or else one.
int default_workers(const Arguments& arguments) {
  if (arguments.device == Arguments::DeviceKind::kCpu) return 1;
  // The driver starts threads, which must not take the signals that the launcher waits for.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  const int gpus = survey_gpus().count;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return std::max(gpus, 1);
}

}  // namespace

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
