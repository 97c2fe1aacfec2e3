#pragma once

#include <csignal>
#include <initializer_list>

namespace troupe::control {

inline sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

/// Those that ask a run to save, or to save and stop.
inline sigset_t request_signals() { return signal_set({SIGINT, SIGTERM, SIGUSR1}); }

/// Such a write then fails like any other. Ctrl-C also ends the `tee` that reads a run's messages,
/// and that must not cost its checkpoint.
inline void ignore_signals_of_failed_writes() {
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);  // NOLINT(cert-err33-c)
}

}  // namespace troupe::control
