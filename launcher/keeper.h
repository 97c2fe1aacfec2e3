#pragma once

// No process can clean up after its own SIGKILL. So the launcher runs each command through a
// keeper: a second copy of this program that outlives it for a moment. When the command or the
// launcher ends, the keeper ends everything that the command started, and removes its scratch
// folder.

#include <sys/types.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/seconds.h"
#include "dist/comm/scratch_folder.h"

namespace troupe::launcher {

struct CommandLine {
  std::vector<std::string> words;
  std::vector<std::string> variables;  ///< NAME=VALUE
  std::unique_ptr<comm::ScratchFolder> scratch;
  /// If so, its standard error is kept for `messages`, and its standard output goes there instead.
  bool holds_messages = false;
};

/// A command under a keeper, in a process group of its own, so that only the launcher hears a
/// terminal's Ctrl-C. It starts with SIGINT, SIGTERM and SIGUSR1 blocked.
class KeptProcess {
 public:
  static constexpr int kCouldNotStart = 127;

  explicit KeptProcess(CommandLine command);
  KeptProcess(KeptProcess&&) = delete;
  /// Ends it, and waits for that.
  ~KeptProcess();

  /// Its exit status, or 128 and the signal that killed it, once it has ended.
  std::optional<int> status();
  std::optional<int> wait_for(Seconds time);
  void signal_all(int signal) const;
  /// What it has written to standard error, if that is held back. A great deal is cut short.
  [[nodiscard]] std::string messages() const;

 private:
  std::unique_ptr<comm::ScratchFolder> scratch_;  ///< The keeper itself may be killed.
  int messages_ = -1;
  pid_t keeper_ = 0;
  std::optional<int> status_;
};

bool is_keeper(std::span<char* const> words);
/// Returns the exit status.
int run_keeper(std::span<char* const> words);

}  // namespace troupe::launcher
