#include "launcher/keeper.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

#include "core/base/error.h"
#include "core/base/parse.h"
#include "core/base/seconds.h"
#include "dist/control/signals.h"

namespace troupe::launcher {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view kKeeperName = "troupe-keeper";
// Not SIGTERM, which a scheduler sends to all of a job's processes when it means them to save.
constexpr int kEndSignal = SIGALRM;
// Open MPI's daemons clean up after themselves when they lose mpirun, if they are given a moment.
constexpr auto kTimeToEnd = 250ms;
// A process that hangs in a driver or a file system cannot be killed.
constexpr auto kTimeToGiveUp = 10s;
constexpr auto kPollPeriod = 2ms;
constexpr std::size_t kLongestMessages = 16 << 10;

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// The child gets `signal` when this thread ends.
template <class Exec>
pid_t spawn(const sigset_t& blocked, int signal, const Exec& exec) {
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start a process: {}", last_error());
  if (child > 0) return child;
  ::pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  ::prctl(PR_SET_PDEATHSIG, signal);
  if (::getppid() == parent) exec();
  ::_exit(KeptProcess::kCouldNotStart);
}

int code_of(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void kill_children() {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc", ignored)) {
    const std::optional<pid_t> pid = parse<pid_t>(entry.path().filename().string());
    std::string line;
    if (!pid || !std::getline(std::ifstream(entry.path() / "stat"), line)) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (parent == ::getpid()) ::kill(*pid, SIGKILL);
  }
}

/// Kills it if the launcher says so, or ends.
int wait_for_command(pid_t command) {
  const sigset_t awaited = control::signal_set({SIGCHLD, kEndSignal});
  while (true) {
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) return code_of(status);
    }
    if (::sigwaitinfo(&awaited, nullptr) == kEndSignal) ::kill(command, SIGKILL);
  }
}

void end_descendants() {
  const Clock::time_point began = Clock::now();
  for (pid_t ended = 0; (ended = ::waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended > 0) continue;
    if (Clock::now() - began > kTimeToEnd) kill_children();
    std::this_thread::sleep_for(kPollPeriod);
  }
}

}  // namespace

KeptProcess::KeptProcess(CommandLine command)
    : scratch_(std::move(command.scratch)),
      messages_(command.holds_messages ? ::memfd_create("messages", MFD_CLOEXEC) : -1) {
  command.words.insert(command.words.begin(),
                       {std::string(kKeeperName), scratch_ ? scratch_->path().string() : ""});
  const std::vector<char*> words = pointers_to(command.words);
  const std::vector<char*> variables = pointers_to(command.variables);
  sigset_t all;
  sigfillset(&all);
  keeper_ = spawn(all, kEndSignal, [&] {
    ::setpgid(0, 0);
    if (command.holds_messages) ::dup2(STDERR_FILENO, STDOUT_FILENO);
    if (messages_ >= 0) ::dup2(messages_, STDERR_FILENO);
    ::execve("/proc/self/exe", words.data(), variables.data());
  });
}

KeptProcess::~KeptProcess() {
  if (!status()) {
    ::kill(keeper_, kEndSignal);
    ::kill(keeper_, SIGCONT);
    wait_for(kTimeToGiveUp);
  }
  if (messages_ >= 0) ::close(messages_);
}

std::optional<int> KeptProcess::status() {
  if (int status = 0; !status_ && ::waitpid(keeper_, &status, WNOHANG) == keeper_) {
    status_ = code_of(status);
  }
  return status_;
}

std::optional<int> KeptProcess::wait_for(Seconds time) {
  for (const Clock::time_point began = Clock::now(); !status() && Clock::now() - began < time;) {
    std::this_thread::sleep_for(kPollPeriod);
  }
  return status_;
}

void KeptProcess::signal_all(int signal) const {
  if (!status_) ::kill(-keeper_, signal);
}

std::string KeptProcess::messages() const {
  std::string text(kLongestMessages, '\0');
  text.resize(std::max<ssize_t>(::pread(messages_, text.data(), text.size(), 0), 0));
  return text;
}

bool is_keeper(std::span<char* const> words) { return words.size() > 2 && words[0] == kKeeperName; }

int run_keeper(std::span<char* const> words) {
  ::prctl(PR_SET_NAME, kKeeperName.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);        // Orphans among its descendants become its children.
  sigset_t blocked = control::request_signals();
  sigaddset(&blocked, SIGTTOU);  // So that it may write to the terminal from the background.
  const int status =
      wait_for_command(spawn(blocked, SIGKILL, [&] { ::execvp(words[2], &words[2]); }));
  end_descendants();
  std::error_code no_scratch;
  fs::remove_all(words[1], no_scratch);
  return status;
}

}  // namespace troupe::launcher
