#include "launcher/supervisor.h"

#include <unistd.h>

#include <deque>
#include <future>
#include <iostream>
#include <utility>

#include "core/base/error.h"
#include "core/base/host.h"
#include "core/base/seconds.h"
#include "dist/control/coordinator.h"
#include "dist/control/signals.h"
#include "dist/train/run_folder.h"
#include "launcher/attempt.h"
#include "launcher/caller.h"
#include "launcher/final_status.h"
#include "launcher/machine.h"
#include "launcher/mpirun.h"
#include "launcher/mpirun_reason.h"
#include "launcher/rank_process.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;
using control::Ending;
using control::Stage;
using Clock = std::chrono::steady_clock;

// All is written by then, and only MPI has yet to end.
constexpr auto kTimeToFinalize = 5s;
// For a program's destructors and handlers, after troupe::run has thrown.
constexpr auto kTimeToUnwind = 5s;
// The coordinator and mpirun each learn of a rank's death by themselves.
constexpr auto kTimeToCompareNotes = 250ms;
constexpr Seconds kTimeToGiveReason = 2s;
constexpr Seconds kShortestProbe = 3s;
constexpr Seconds kLongestProbe = 30s;

void tell(std::string_view line) {
  // A rank that was killed may have left its progress bar.
  std::cerr << fmt::format("{}{}\n", terminal_columns() > 0 ? "\r\033[K" : "", readable(line));
}

bool is_ignored(int signal) {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

std::optional<int> signal_in(int status) {
  return status > 128 && status - 128 < NSIG ? std::optional(status - 128) : std::nullopt;
}

/// For a command that ended with nothing said to the coordinator.
std::string explain(int status, const Ranks& ranks, const std::string& reason) {
  if (!reason.empty()) return fmt::format("mpirun failed with status {}: {}", status, reason);
  if (status == KeptProcess::kCouldNotStart) {
    return ranks.needs_mpi() ? "several ranks need Open MPI's mpirun, which could not be started"
                             : fmt::format("{} could not be started", this_program());
  }
  if (const std::optional<int> signal = signal_in(status)) {
    return fmt::format("a rank was killed by signal {} as it started", *signal);
  }
  return fmt::format("{} failed with status {}", ranks.needs_mpi() ? "mpirun" : "the worker",
                     status);
}

class Supervisor {
 public:
  Supervisor(const Arguments& arguments, Ranks ranks, std::span<char* const> words)
      : has_folder_(arguments.command == Arguments::Command::kTrain),
        program_(ranks.run_a_program ? arguments.program.front() : ""),
        trains_(has_folder_ || ranks.run_a_program),
        overwrites_(arguments.overwrite),
        resumes_(arguments.resume),
        out_(arguments.out),
        limits_(Limits::of(arguments)),
        ranks_(std::move(ranks)),
        words_(words) {
    if (!is_ignored(SIGHUP)) sigaddset(&awaited_, SIGHUP);
    // NOLINTNEXTLINE(cert-err33-c): if a parent ignored it, none would come.
    std::signal(SIGCHLD, SIG_DFL);
    control::ignore_signals_of_failed_writes();
    // Before any thread starts, so that all have them blocked.
    ::pthread_sigmask(SIG_BLOCK, &awaited_, nullptr);
  }

  Departure run(std::ostream& results) {
    std::optional<Ending> ending;
    try {
      ending = restart_until_ended();
    } catch (const InputError& error) {
      record({Ending::Kind::kBadInput, error.what()});
      throw;
    } catch (const std::exception& error) {
      record({Ending::Kind::kBroken, error.what()});
      throw;
    }
    if (!ending) return {end_interrupted(), /*was_signalled=*/true};
    if (status_of_program_) return {*status_of_program_};
    record(*ending);
    return {announce(*ending, results), stop_signal_ != 0};
  }

 private:
  /// Nothing, if a signal cut it short.
  std::optional<Ending> restart_until_ended() {
    for (;; ++restarts_) {
      std::optional<Ending> ending = attempt();
      if (!ending || ending->kind != Ending::Kind::kBroken || !trains_ || stop_signal_ != 0) {
        return ending;
      }
      if (const std::string why = why_no_restart(); !why.empty()) {
        return Ending{ending->kind, fmt::format("{}. {}", ending->text, why)};
      }
      tell(fmt::format("warning: {}. Restart {} of {}", ending->text, restarts_ + 1,
                       limits_.max_restarts));
      drop_lost_hosts();
    }
  }

  [[nodiscard]] std::string why_no_restart() const {
    if (reached_ == Stage::kStarting) {
      return ranks_.run_a_program ? "A program is restarted only after it has made a Trainer"
                                  : "A job that never got through its start is not restarted";
    }
    if (has_folder_ && reached_ == Stage::kTraining && RunPaths{out_}.is_taken_from(launch_)) {
      return "Its folder now holds another run, so it is not restarted";
    }
    if (restarts_ < limits_.max_restarts) return "";
    return fmt::format("{} allows no more restarts; {}",
                       has_folder_ ? "cluster.max_restarts" : "--max-restarts", how_to_go_on());
  }

  [[nodiscard]] std::string how_to_go_on() const {
    return fmt::format("{} goes on from the last checkpoint",
                       has_folder_ ? "--resume" : "the same command");
  }

  /// Nothing, if a signal cut it short.
  std::optional<Ending> attempt() {
    std::promise<Ending> promise;
    std::future<Ending> ending = promise.get_future();
    const auto on_end = [&](const Ending& how) {
      promise.set_value(how);
      ::kill(::getpid(), SIGCHLD);
    };
    control::Coordinator coordinator(
        ranks_.count,
        ranks_.hosts.empty() ? control::Reach::kThisMachine : control::Reach::kAllHosts,
        {limits_.timeout, on_end, [] { ::kill(::getpid(), SIGCHLD); }});
    KeptProcess job(command_for(
        ranks_, words_,
        {fmt::format("{}={}", control::kInvitationVariable, coordinator.invitation().to_text()),
         Briefing{restarts_, reached_, ranks_.servers, launch_}.to_variable()}));

    bool is_cut_short = false;
    while (!is_cut_short && ending.wait_for(0s) != std::future_status::ready && !job.status()) {
      is_cut_short = !pass_signal_on(coordinator, job);
      if (!is_cut_short) coordinator.answer_evaluation(ask_caller);
    }
    reached_ = std::max(reached_, coordinator.stage());
    if (is_cut_short) return std::nullopt;
    if (ending.wait_for(kTimeToCompareNotes) != std::future_status::ready) {
      if (ranks_.run_a_program) return end_without_call(job.status().value_or(0));
      return Ending{Ending::Kind::kBroken,
                    explain(job.status().value_or(0), ranks_, reason_in(job.messages()))};
    }
    Ending how = ending.get();
    if (ranks_.run_a_program && how.kind == Ending::Kind::kDone) {
      status_of_program_ = wait_for_rest(job);
      return how;
    }
    // The status then tells only what the program did with the exception.
    if (ranks_.run_a_program && how.is_reported) {
      job.wait_for(kTimeToUnwind);
      return how;
    }
    const bool is_starting = coordinator.stage() == Stage::kStarting;
    const Seconds patience = is_starting ? kTimeToGiveReason : Seconds(kTimeToCompareNotes);
    const int status = job.wait_for(how.is_shared ? kTimeToFinalize : patience).value_or(0);
    if (how.kind != Ending::Kind::kBroken) return how;
    if (const std::optional<int> signal = signal_in(status)) {
      how.text += fmt::format(". It was killed by signal {}{}", *signal,
                              signal == SIGKILL ? ", perhaps for lack of memory" : "");
    }
    // Only mpirun knows why a rank did not come, why MPI did not start, or that a daemon is lost.
    if (const std::string reason = reason_in(job.messages());
        !reason.empty() && (is_starting || is_lost_daemon(reason))) {
      how.text += ". mpirun said: " + reason;
    }
    return how;
  }

  /// A program that ended with nothing said to the coordinator.
  Ending end_without_call(int status) {
    if (status == KeptProcess::kCouldNotStart || signal_in(status)) {
      return {Ending::Kind::kBroken, explain(status, ranks_, "")};
    }
    if (status == 0) {
      tell(fmt::format("warning: {} never called troupe::run, so each process worked alone",
                       program_));
      return {Ending::Kind::kDone};
    }
    return {Ending::Kind::kBroken,
            fmt::format("{} ended with status {} before it called troupe::run{}", program_, status,
                        ranks_.hosts.empty() ? "" : ", or mpirun could not start it")};
  }

  /// What a program does after its job is not watched, and a request to stop ends it at once.
  /// Returns the exit status.
  int wait_for_rest(KeptProcess& job) {
    while (!job.status()) {
      const int signal = ::sigwaitinfo(&awaited_, nullptr);
      if (signal == SIGTSTP) suspend(job);
      if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP) return 128 + signal;
    }
    return job.status().value_or(0);
  }

  static void suspend(const KeptProcess& job) {
    job.signal_all(SIGTSTP);
    ::kill(::getpid(), SIGSTOP);
    job.signal_all(SIGCONT);
  }

  /// Waits for one. Returns false if the job is to end at once.
  bool pass_signal_on(control::Coordinator& coordinator, const KeptProcess& job) {
    const int signal = ::sigwaitinfo(&awaited_, nullptr);
    if (signal < 0 || signal == SIGCHLD) return true;
    if (signal == SIGUSR1) {
      coordinator.request(/*stops=*/false);
    } else if (signal == SIGTSTP) {
      suspend(job);
    } else {
      // Before the ranks have joined there is nothing new to save.
      is_saving_ = trains_ && coordinator.stage() != Stage::kStarting;
      const int before = std::exchange(stop_signal_, signal);
      if (!is_saving_ || (before == SIGINT && signal == SIGINT)) return false;
      coordinator.request(/*stops=*/true);
      if (signal == SIGINT) tell("saving a checkpoint; another Ctrl-C ends the run without it");
    }
    return true;
  }

  /// Returns the exit status.
  [[nodiscard]] int end_interrupted() const {
    // A --resume after that would take up the run that was to be overwritten.
    const bool has_old_run = overwrites_ && reached_ != Stage::kTraining;
    if (!trains_ || is_saving_ || has_old_run) {
      record({Ending::Kind::kBroken,
              fmt::format("signal {} ended it with no checkpoint", stop_signal_)});
      return 128 + stop_signal_;
    }
    record({Ending::Kind::kStopped, ""});
    tell(fmt::format("stopped in start-up; {}, if there is one", how_to_go_on()));
    return exit_status(Ending::Kind::kStopped);
  }

  void record(const Ending& ending) const {
    try {
      if (!has_folder_) return;
      record_ending({out_, ending, reached_, resumes_, restarts_, limits_.timeout, launch_});
    } catch (const std::exception& error) {
      tell(fmt::format("warning: status.json may not say how the job ended: {}", error.what()));
    }
  }

  /// A host is still there if it can run this program.
  void drop_lost_hosts() {
    if (ranks_.hosts.empty()) return;
    std::deque<KeptProcess> probes;
    for (const Host& host : ranks_.hosts) probes.emplace_back(probe_for(host));
    const auto deadline = Clock::now() + std::clamp(limits_.timeout, kShortestProbe, kLongestProbe);
    Hosts remaining;
    for (auto probe = probes.begin(); const Host& host : ranks_.hosts) {
      if ((probe++)->wait_for(deadline - Clock::now()) == 0) {
        remaining.push_back(host);
      } else {
        tell(fmt::format("warning: {} does not answer, and is left out", host.name));
      }
    }
    if (remaining.empty()) throw Error("no host is left; {}", how_to_go_on());
    ranks_.count = std::min(ranks_.count, slot_count(remaining));
    ranks_.servers = std::min(ranks_.servers, ranks_.count - 1);
    ranks_.hosts = std::move(remaining);
  }

  bool has_folder_;
  std::string program_;  ///< Of `troupe run`.
  bool trains_;
  bool overwrites_;
  bool resumes_;
  Path out_;
  Limits limits_;
  Ranks ranks_;
  std::span<char* const> words_;
  sigset_t awaited_ = control::signal_set({SIGCHLD, SIGINT, SIGTERM, SIGUSR1, SIGTSTP});
  std::string launch_ = random_word();
  int restarts_ = 0;
  Stage reached_ = Stage::kStarting;      ///< By any attempt.
  std::optional<int> status_of_program_;  ///< Once its job is done.
  int stop_signal_ = 0;
  bool is_saving_ = false;
};

}  // namespace

Departure launch(const Arguments& arguments, std::span<char* const> words, std::ostream& results) {
  Ranks ranks = ranks_to_start(arguments);
  // A job of several ranks does this as it makes its own.
  if (arguments.is_job() && !ranks.needs_mpi()) comm::ScratchFolder::remove_abandoned();
  // One worker is supervised too, so that it can be restarted.
  const bool trains = arguments.command == Arguments::Command::kTrain || ranks.run_a_program;
  if (!ranks.needs_mpi() && !(trains && control::has_loopback())) {
    if (ranks.run_a_program) become_program(arguments);
    return {run_alone(words, results)};
  }
  return Supervisor(arguments, std::move(ranks), words.subspan(1)).run(results);
}

}  // namespace troupe::launcher
