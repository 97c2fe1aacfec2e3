#include "launcher/mpirun.h"

#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "core/base/environment.h"
#include "core/base/error.h"
#include "core/data/text.h"
#include "dist/control/coordinator.h"
#include "launcher/devices.h"
#include "launcher/machine.h"

namespace troupe::launcher {
namespace {

namespace fs = std::filesystem;

constexpr int kCouldNotStart = 127;
// mpirun needs two seconds to end its ranks, but never ends if nobody reads its output.
constexpr timespec kTimeToStop{.tv_sec = 5};

/// Open MPI's sockets and shared memory, which it leaves behind when it is killed.
class ScratchFolder {
 public:
  ScratchFolder() {
    const fs::path parent =
        ::access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path();
    path_ = parent / "troupe-XXXXXX";
    if (::mkdtemp(path_.data()) == nullptr) {
      throw Error("{}: cannot make a folder: {}", parent.string(),
                  std::generic_category().message(errno));
    }
  }
  ScratchFolder(ScratchFolder&&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// This process's environment, with the settings of a job where the user has none.
std::vector<std::string> job_environment(const Ranks& ranks, const std::string& scratch,
                                         const control::Invitation& invitation) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  const std::string invitation_prefix = fmt::format("{}=", control::kInvitationVariable);
  std::erase_if(entries,
                [&](const std::string& entry) { return entry.starts_with(invitation_prefix); });
  entries.push_back(invitation_prefix + invitation.to_text());

  const auto prefer = [&](const char* name, const auto& value) {
    if (!environment(name)) entries.push_back(fmt::format("{}={}", name, value));
  };
  prefer(kColumnsVariable, terminal_columns());
  if (!ranks.hosts.empty()) return entries;  // A cluster's MPI knows its own network best.

  // Shared memory alone halves the start-up time. Its single-copy mode needs ptrace rights, which
  // many containers withhold.
  prefer("OMPI_MCA_pml", "ob1");
  prefer("OMPI_MCA_btl", "self,vader");
  prefer("OMPI_MCA_btl_vader_single_copy_mechanism", "none");
  prefer("OMPI_MCA_btl_vader_backing_directory", scratch);
  prefer("OMPI_MCA_orte_tmpdir_base", scratch);
  prefer("OMPI_MCA_orte_execute_quiet", 1);  // Not as --quiet, which Open MPI 5 refuses.
  prefer("OMPI_MCA_mpi_yield_when_idle", ranks.count > usable_cores() ? 1 : 0);
  prefer("OMPI_MCA_plm_rsh_agent", "false");  // So that ssh need not be installed.
  return entries;
}

std::vector<std::string> mpirun_command(const Ranks& ranks, std::span<char* const> arguments,
                                        std::span<const std::string> variables) {
  std::vector<std::string> command = data::split_words(
      fmt::format("mpirun -np {} --bind-to none --allow-run-as-root --stdin none", ranks.count));
  // Other hosts get only what is exported. By its name alone, a value stays out of command lines.
  for (const std::string& entry : variables) {
    if (entry.starts_with("TROUPE_") || entry.starts_with("NCCL_") ||
        entry.starts_with("CUDA_VISIBLE_DEVICES=")) {
      command.insert(command.end(), {"-x", entry.substr(0, entry.find('='))});
    }
  }
  if (ranks.hosts.empty()) {
    command.emplace_back("--oversubscribe");
  } else {
    std::vector<std::string> entries;
    for (const auto& [name, slots] : ranks.hosts) {
      entries.push_back(fmt::format("{}:{}", name, slots));
    }
    command.insert(command.end(),
                   {"--map-by", "slot", "--host", fmt::format("{}", fmt::join(entries, ","))});
  }
  command.push_back(fs::read_symlink("/proc/self/exe"));
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(std::vector<std::string> command, std::vector<std::string> entries,
            const sigset_t& mask) {
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(entries);
  const pid_t launcher = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start mpirun: {}", std::generic_category().message(errno));
  if (child > 0) return child;

  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (::getppid() == launcher) ::execvpe(arguments[0], arguments.data(), variables.data());
  ::_exit(kCouldNotStart);
}

struct Ending {
  int status = 0;       ///< As waitpid gives it.
  int stop_signal = 0;  ///< That the launcher was sent, if any.
};

Ending wait_for(pid_t child, const sigset_t& awaited) {
  Ending ending;
  while (::waitpid(child, &ending.status, WNOHANG) == 0) {
    siginfo_t received{};
    const int signal =
        ::sigtimedwait(&awaited, &received, ending.stop_signal == 0 ? nullptr : &kTimeToStop);
    if (signal < 0 && errno == EAGAIN) ::kill(child, SIGKILL);
    if (signal < 0 || signal == SIGCHLD) continue;
    // A terminal's Ctrl-C reaches mpirun too, and a second signal would cut its clean-up short.
    if (ending.stop_signal == 0 && received.si_code != SI_KERNEL) ::kill(child, SIGTERM);
    ending.stop_signal = signal;
  }
  return ending;
}

}  // namespace

Ranks ranks_to_start(const Arguments& arguments) {
  if (!arguments.is_job()) return {};
  if (!arguments.hosts && !arguments.hostfile) {
    return {(arguments.workers ? *arguments.workers : default_workers(arguments)) +
            arguments.servers};
  }
  const int asked = arguments.workers.value_or(1) + arguments.servers;
  Hosts hosts = arguments.hosts ? parse_hosts(*arguments.hosts)
                                : read_hostfile(arguments.hostfile.value_or(""));
  const int slots = slot_count(hosts);
  if (asked > slots) {
    throw InputError("the hosts have room for {} rank{}, but the workers and servers are {}", slots,
                     slots == 1 ? "" : "s", asked);
  }
  return {arguments.workers ? asked : slots, are_all_local(hosts) ? Hosts() : std::move(hosts)};
}

int run_under_mpirun(const Ranks& ranks, std::span<char* const> arguments) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) sigaddset(&awaited, signal);
  std::signal(SIGCHLD, SIG_DFL);  // NOLINT(cert-err33-c): if a parent ignored it, none would come.
  ::pthread_sigmask(SIG_BLOCK, &awaited, &before);

  // Only now, so that its thread has the signals blocked too.
  const control::Coordinator coordinator(
      ranks.count, ranks.hosts.empty() ? control::Reach::kThisMachine : control::Reach::kAllHosts);
  const ScratchFolder scratch;
  const std::vector<std::string> variables =
      job_environment(ranks, scratch.path(), coordinator.invitation());
  const auto [status, stop_signal] =
      wait_for(spawn(mpirun_command(ranks, arguments, variables), variables, before), awaited);
  if (stop_signal != 0) return 128 + stop_signal;
  if (WIFSIGNALED(status)) throw Error("mpirun was killed by signal {}", WTERMSIG(status));
  const int code = WEXITSTATUS(status);
  if (code == kCouldNotStart) {
    throw Error("several ranks need Open MPI's mpirun, which could not be started");
  }
  if (code > 128 && code - 128 < NSIG) {
    throw Error("a rank was killed by signal {}{}", code - 128,
                code - 128 == SIGKILL ? ", perhaps for lack of memory" : "");
  }
  if (code > 2) {
    throw Error("mpirun failed with status {}{}", code,
                ranks.hosts.empty() ? "" : "; can ssh reach every host without a password?");
  }
  return code;
}

}  // namespace troupe::launcher
