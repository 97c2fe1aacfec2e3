#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace troupe::api {

namespace detail {
struct Access;
class WorkerState;
}  // namespace detail

enum class DeviceKind : std::uint8_t { kCpu, kCuda };

struct WorkerOptions {
  DeviceKind device = DeviceKind::kCpu;
  int threads = 1;
  double timeout_s = 600;  ///< How long a rank waits for the others.
  /// So many of the job's last ranks only hold parameters, and do not call the body.
  int servers = 0;
};

/// One rank of a job, and its device. One thread at a time uses it and all that is made from it.
class Worker {
 public:
  /// A job of one rank.
  explicit Worker(const WorkerOptions& options = {});

  [[nodiscard]] int rank() const;
  /// The number of workers, without the servers.
  [[nodiscard]] int ranks() const;
  /// All workers call this, and get the sum of their values.
  [[nodiscard]] double sum(double value) const;

 private:
  friend struct detail::Access;
  explicit Worker(std::shared_ptr<detail::WorkerState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::WorkerState> state_;
};

/// Calls `body` as this process's rank of the job that `troupe run`, `mpirun` or `srun` started, or
/// else as a job of one. Under MPI a process can do so once, and should exit with an error if this
/// throws.
///
/// Under `troupe run`, the launcher's flags take the place of `timeout_s` and `servers`, and the
/// launcher reports a failure or a stop. The process then ends inside this call, as a server's
/// does.
void run(const std::function<void(const Worker&)>& body, const WorkerOptions& options = {});

/// The same, for a job whose ranks are threads of this process.
void run_on_threads(int ranks, const std::function<void(const Worker&)>& body,
                    const WorkerOptions& options = {});

}  // namespace troupe::api
