#include "dist/control/rank_process.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "core/base/checksum.h"
#include "core/base/environment.h"
#include "core/base/parse.h"
#include "dist/comm/process_manager.h"
#include "dist/control/control.pb.h"
#include "dist/control/signals.h"

namespace troupe::control {
namespace {

// NOLINTBEGIN(*-avoid-non-const-global-variables): a signal handler uses them.
Requests requests;
std::atomic<pid_t> mpi_daemon = -1;  ///< Of a rank that the launcher started.
// NOLINTEND(*-avoid-non-const-global-variables)

}  // namespace

Requests& process_requests() { return requests; }

void take_request(bool stops) { (stops ? requests.stop : requests.save) = true; }

void take_signals_as_requests() {
  if (environment(kInvitationVariable) && comm::job_slot()) mpi_daemon = ::getppid();
  struct sigaction action{};
  action.sa_sigaction = [](int signal, siginfo_t* origin, void* /*context*/) {
    // The daemon sends that to a job that has broken, which is to be restarted and not stopped.
    if (signal != SIGTERM || origin->si_pid != mpi_daemon) take_request(signal != SIGUSR1);
  };
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  const sigset_t held = request_signals();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (sigismember(&held, signal) == 1) ::sigaction(signal, &action, nullptr);
  }
  ignore_signals_of_failed_writes();
  unblock_request_signals();
}

void unblock_request_signals() {
  const sigset_t held = request_signals();
  ::pthread_sigmask(SIG_UNBLOCK, &held, nullptr);
}

std::unique_ptr<Member> call_launcher(std::function<void()> on_dismissed) {
  const int rank = comm::job_slot().value_or(comm::JobSlot()).rank;
  const bool ends_daemon = environment("OMPI_COMM_WORLD_LOCAL_RANK") == "0";
  const auto on_lost = [rank, ends_daemon, parent = ::getppid()](const std::string& reason) {
    // Beyond a cut link, Open MPI's daemon would wait for many minutes.
    if (ends_daemon && ::getppid() == parent) ::kill(parent, SIGHUP);
    give_up(rank, reason);
  };
  return std::make_unique<Member>(Invitation::parse(environment(kInvitationVariable).value_or("")),
                                  rank, Reactions{take_request, std::move(on_dismissed), on_lost});
}

void join_with_same_build(Member& member, comm::Communicator& ranks) {
  // In two steps, so that nobody waits at the coordinator for a rank that cannot get there.
  Join mine;
  ranks.agree("the start", [&] {
    if (ranks.size() == 1) return;
    Fact& fact = *mine.add_facts();
    fact.set_name("the hash of the program");
    fact.set_value(fmt::format("{:016x}", checksum_of_program()));
  });
  ranks.agree("the start", [&] { member.join(mine, ranks.timeout()); });
}

void give_up(int rank, const std::string& reason) {
  std::cerr << fmt::format("error: rank {} gives up: {}\n", rank, reason);
  ::_exit(exit_status(Ending::Kind::kBroken));
}

std::optional<int> take_servers_of_program() {
  const std::optional<int> servers = parse<int>(environment(kServersVariable).value_or(""));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): starting MPI changes the environment as well.
  if (servers) ::unsetenv(kServersVariable);
  return servers;
}

}  // namespace troupe::control
