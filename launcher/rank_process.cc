#include "launcher/rank_process.h"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/base/host.h"
#include "core/base/seconds.h"
#include "dist/comm/mpi_transport.h"
#include "dist/comm/process_manager.h"
#include "dist/comm/thread_transport.h"
#include "dist/control/attendance.h"
#include "dist/control/rank_process.h"
#include "kernels/cuda/gpus.h"
#include "launcher/commands.h"
#include "launcher/rank_arguments.h"

namespace troupe::launcher {
namespace {

using control::Ending;
using control::give_up;
using control::process_requests;
constexpr Seconds kShortestMpiDeadline(5);

// The troupe command ends its own process as soon as an attempt has failed, because its threads may
// be stuck. A user's program is left to the launcher instead.
[[noreturn]] void end_dismissed() { ::_exit(exit_status(Ending::Kind::kBroken)); }

/// Tells the coordinator, and returns the exit status. Ending MPI waits for all ranks, so unless
/// they end together the process ends here.
int leave(control::Member& member, const Ending& ending) {
  member.leave(ending);
  if (!ending.is_shared) ::_exit(exit_status(ending.kind));
  return exit_status(ending.kind);
}

/// Without a command, if the words are wrong. Running them will say why.
Arguments peek(std::span<char* const> words) {
  try {
    return parse_arguments(words);
  } catch (const InputError&) {
    return {};
  }
}

void listen_for_signals(const Arguments& arguments) {
  arguments.command == Arguments::Command::kTrain ? control::take_signals_as_requests()
                                                  : control::unblock_request_signals();
}

/// mpirun would read the program's arguments as its own, so it starts this program instead.
int hand_over_to_program(Arguments arguments, const Briefing& briefing) {
  Briefing::withdraw();
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started.
  ::setenv(control::kServersVariable, std::to_string(briefing.servers).c_str(), 1);
  ::setenv("TMPDIR", temporary_folder().c_str(), 1);  // In place of MPI's scratch folder.
  // NOLINTEND(concurrency-mt-unsafe)
  try {
    become_program(std::move(arguments));
  } catch (const InputError& error) {
    return leave(*control::call_launcher(end_dismissed), {Ending::Kind::kBadInput, error.what()});
  }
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
    ending = run_command(words, {ranks, process_requests()});
  });
  return announce(ending, results);
}

int run_for_launcher(char* program) {
  const std::optional<comm::JobSlot> slot = comm::job_slot();
  std::vector<std::string> texts = arguments_from_launcher();
  std::vector<char*> words{program};
  for (std::string& text : texts) words.push_back(text.data());
  const Arguments arguments = peek(words);
  const std::optional<Briefing> briefing = Briefing::of_this_process();
  if (arguments.command == Arguments::Command::kRun) {
    return hand_over_to_program(arguments, briefing.value_or(Briefing()));
  }
  // The launcher holds back mpirun's standard error, and passes its standard output on instead.
  if (slot) ::dup2(STDOUT_FILENO, STDERR_FILENO);
  listen_for_signals(arguments);
  if (slot) load_kernels_eagerly();
  const std::unique_ptr<control::Member> member = control::call_launcher(end_dismissed);
  const auto body = [&](comm::Transport& transport) {
    comm::Communicator ranks(transport);
    ranks.set_timeout(comm::Communicator::kNoTimeout);
    leave(*member, run_command(words, {ranks, process_requests(), briefing, member.get()}));
  };
  slot ? comm::run_on_mpi(body) : comm::run_on_threads(1, body);
  return 0;  // The launcher knows the ending, and mpirun would take another status for a crash.
}

int run_without_launcher(std::span<char* const> words) {
  const Arguments arguments = peek(words);
  if (arguments.command == Arguments::Command::kRun) {
    throw InputError("run starts its own ranks; under mpirun or srun, start the program itself");
  }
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
    const auto on_lost = [rank = ranks.rank()](const std::string& reason) {
      give_up(rank, reason);
    };
    const auto on_end = [](const Ending& ending) { announce(ending); };
    attendance =
        control::attend(ranks, {timeout, on_end}, {control::take_request, end_dismissed, on_lost});
    ranks.set_timeout(comm::Communicator::kNoTimeout);
    status = leave(*attendance.member,
                   run_command(words, {ranks, process_requests(), {}, attendance.member.get()}));
    alarm = set_alarm(deadline, [status] { ::_exit(status); });
  });
  return status;
}

void become_program(Arguments arguments) {
  std::vector<char*> words;
  for (std::string& word : arguments.program) words.push_back(word.data());
  words.push_back(nullptr);
  ::execvp(words.front(), words.data());
  throw InputError("{} cannot run '{}': {}", host_name(), arguments.program.front(), last_error());
}

}  // namespace troupe::launcher
