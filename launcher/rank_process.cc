#include "launcher/rank_process.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include "core/base/environment.h"
#include "core/base/seconds.h"
#include "dist/comm/mpi_transport.h"
#include "dist/comm/process_manager.h"
#include "dist/comm/thread_transport.h"
#include "dist/control/attendance.h"
#include "kernels/cuda/gpus.h"
#include "launcher/commands.h"
#include "launcher/rank_arguments.h"
#include "launcher/signals.h"

namespace troupe::launcher {
namespace {

using control::Ending;
constexpr Seconds kShortestMpiDeadline(5);

Requests requests;  // NOLINT(*-avoid-non-const-global-variables): a signal handler sets it.

// NOLINTNEXTLINE(*-avoid-non-const-global-variables): a signal handler reads it.
std::atomic<pid_t> mpi_daemon = -1;  ///< Of a rank that the launcher started.

void take_request(bool stops) { (stops ? requests.stop : requests.save) = true; }

/// Without a command, if the words are wrong. Running them will say why.
Arguments peek(std::span<char* const> words) {
  try {
    return parse_arguments(words);
  } catch (const InputError&) {
    return {};
  }
}

void listen_for_signals(const Arguments& arguments) {
  struct sigaction action{};
  action.sa_sigaction = [](int signal, siginfo_t* origin, void* /*context*/) {
    // The daemon sends that to a job that has broken, which is to be restarted and not stopped.
    if (signal != SIGTERM || origin->si_pid != mpi_daemon) take_request(signal != SIGUSR1);
  };
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  const sigset_t held = request_signals();
  if (arguments.command == Arguments::Command::kTrain) {
    for (int signal = 1; signal < NSIG; ++signal) {
      if (sigismember(&held, signal) == 1) ::sigaction(signal, &action, nullptr);
    }
    ignore_signals_of_failed_writes();
  }
  ::pthread_sigmask(SIG_UNBLOCK, &held, nullptr);
}

void give_up(int rank, const std::string& reason) {
  if (!reason.empty()) std::cerr << fmt::format("error: rank {} gives up: {}\n", rank, reason);
  ::_exit(exit_status(Ending::Kind::kBroken));
}

/// Ending MPI waits for all ranks, so only those that end together may get that far.
int leave(control::Member& member, const Ending& ending) {
  member.leave(ending);
  if (!ending.is_shared) ::_exit(exit_status(ending.kind));
  return exit_status(ending.kind);
}

/// For the calls of MPI that take no deadline, while no coordinator watches.
std::jthread set_alarm(Seconds time, std::function<void()> ring) {
  return std::jthread([time, ring = std::move(ring)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
    if (!stop.stop_requested()) ring();
  });
}

}  // namespace

int run_alone(std::span<char* const> words, std::ostream& results) {
  listen_for_signals(peek(words));
  Ending ending;
  comm::run_on_threads(1, [&](comm::Transport& transport) {
    comm::Communicator ranks(transport);
    ending = run_command(words, {ranks, requests});
  });
  return announce(ending, results);
}

int run_for_launcher(char* program) {
  const std::optional<comm::JobSlot> slot = comm::job_slot();
  // The launcher holds back mpirun's standard error, and passes its standard output on instead.
  if (slot) ::dup2(STDOUT_FILENO, STDERR_FILENO);
  if (slot) mpi_daemon = ::getppid();
  std::vector<std::string> arguments = arguments_from_launcher();
  std::vector<char*> words{program};
  for (std::string& argument : arguments) words.push_back(argument.data());
  listen_for_signals(peek(words));
  load_kernels_eagerly();
  const int rank = slot ? slot->rank : 0;
  const bool ends_daemon = environment("OMPI_COMM_WORLD_LOCAL_RANK") == "0";
  const auto on_abandoned = [rank, ends_daemon, parent = ::getppid()](const std::string& reason) {
    // Beyond a cut link, Open MPI's daemon would wait for many minutes.
    if (!reason.empty() && ends_daemon && ::getppid() == parent) ::kill(parent, SIGHUP);
    give_up(rank, reason);
  };
  control::Member member(
      control::Invitation::parse(environment(control::kInvitationVariable).value_or("")), rank,
      {take_request, on_abandoned});
  const auto body = [&](comm::Transport& transport) {
    comm::Communicator ranks(transport);
    ranks.set_timeout(comm::Communicator::kNoTimeout);
    const Surroundings surroundings{ranks, requests, Briefing::of_this_process(), &member};
    leave(member, run_command(words, surroundings));
  };
  slot ? comm::run_on_mpi(body) : comm::run_on_threads(1, body);
  return 0;  // The launcher knows the ending, and mpirun would take another status for a crash.
}

int run_without_launcher(std::span<char* const> words) {
  const Arguments arguments = peek(words);
  listen_for_signals(arguments);
  load_kernels_eagerly();
  const Seconds timeout = Limits::of(arguments).timeout;
  const Seconds deadline = std::max(timeout, kShortestMpiDeadline);
  std::jthread alarm = set_alarm(deadline, [deadline] {
    give_up(
        comm::job_slot().value_or(comm::JobSlot()).rank,
        fmt::format("start-up missed its deadline of {} s, in the start of MPI", deadline.count()));
  });
  control::Attendance attendance;
  int status = 0;
  comm::run_on_mpi([&](comm::Transport& transport) {
    alarm = {};
    comm::Communicator ranks(transport);
    ranks.set_timeout(deadline);
    const auto on_abandoned = [rank = ranks.rank()](const std::string& reason) {
      give_up(rank, reason);
    };
    const auto on_end = [](const Ending& ending) { announce(ending); };
    attendance = control::attend(ranks, {timeout, on_end}, {take_request, on_abandoned});
    ranks.set_timeout(comm::Communicator::kNoTimeout);
    status = leave(*attendance.member,
                   run_command(words, {ranks, requests, {}, attendance.member.get()}));
    alarm = set_alarm(deadline, [status] { ::_exit(status); });
  });
  return status;
}

}  // namespace troupe::launcher
