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
  /// The number of ranks that only hold parameters. They are the job's last.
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
/// On a server it returns at the job's end, without having called `body`.
///
/// Under `troupe run`, the launcher's flags take the place of `timeout_s` and `servers`. This also
/// throws if the job is stopped. The launcher knows of a failure or a stop by then, and gives the
/// program five seconds to end.
void run(const std::function<void(const Worker&)>& body, const WorkerOptions& options = {});

/// The same, for a job whose ranks are threads of this process.
void run_on_threads(int ranks, const std::function<void(const Worker&)>& body,
                    const WorkerOptions& options = {});

}  // namespace troupe::api
