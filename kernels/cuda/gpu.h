#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "kernels/device.h"

namespace troupe::cuda {

using Clock = std::chrono::steady_clock;
using StreamHandle = std::shared_ptr<CUstream_st>;

/// Throws an Error that says what was being done.
inline void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  throw Error("CUDA failed in {}: {}", doing, cudaGetErrorString(status));
}

/// Whether the work before the event is done. It does not wait.
bool has_happened(const Event& event);

/// Leaves the core to others between two polls of a wait that began at `start`.
void pause(Clock::time_point start);

/// Guards queued work that depends on other ranks, and so may never end.
class Watchdog {
 public:
  virtual ~Watchdog() = default;

  /// Ends the work and throws if it has failed, or has held up a wait since `start` for too long.
  virtual void inspect(Clock::time_point start) = 0;
  /// Ends the work, if any is left.
  virtual void abandon() = 0;
};

/// The streams of one GPU, and the host's waits for them. Any thread may use it.
class Gpu {
 public:
  explicit Gpu(int index) : index_(index) {}

  [[nodiscard]] int index() const { return index_; }

  /// CUDA keeps a current device for each thread, so this precedes every call that depends on it.
  void select() const { check(cudaSetDevice(index_), "selecting a GPU"); }

  StreamHandle add_stream();
  Event record(cudaStream_t stream) const;
  /// The end of the work so far on each stream.
  std::vector<Event> record_all();

  // These poll rather than block, because a stream may be waiting, itself or through an event, for
  // a rank that has died.
  void wait_for(cudaStream_t stream);
  void wait_for_all();
  void wait_for(const Event& event);

  void add_watchdog(std::weak_ptr<Watchdog> watchdog);
  void abandon_watched_work();

 private:
  template <class T>
  std::vector<std::shared_ptr<T>> living(std::vector<std::weak_ptr<T>>& all);

  int index_;
  std::mutex mutex_;
  StreamHandle for_events_;  ///< It has no work of its own.
  std::vector<std::weak_ptr<CUstream_st>> streams_;
  std::vector<std::weak_ptr<Watchdog>> watchdogs_;
};

}  // namespace troupe::cuda
