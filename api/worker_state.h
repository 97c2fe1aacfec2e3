#pragma once

#include <troupe/model.h>

#include "api/roll_call.h"
#include "dist/comm/communicator.h"
#include "dist/control/rank_process.h"
#include "dist/plan/plan.h"

namespace troupe::api::detail {

/// The implementation of a Worker. A server has one too.
class WorkerState {
 public:
  /// All ranks call this. Without a transport, there is one. `member` is set if a launcher watches.
  WorkerState(comm::Transport* transport, const WorkerOptions& options,
              control::Member* member = nullptr);
  WorkerState(WorkerState&&) = delete;

  [[nodiscard]] int rank() const { return ranks_.rank(); }
  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] bool is_server() const { return !cluster_.is_worker(rank()); }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] Stream& stream() const { return *stream_; }

  /// The workers and the servers. Throws if the job has ended or was stopped.
  comm::Communicator& ranks();
  comm::Communicator& peers() { return peers_; }
  RollCall& roll_call() { return roll_call_; }
  Requests& requests() { return member_ != nullptr ? control::process_requests() : no_requests_; }

  /// All ranks call this when a trainer is ready. From then on a launcher restarts a broken job.
  void begin_training(Index step);
  /// Called once the checkpoint of a stop is saved. It throws, to get out of the program's code.
  [[noreturn]] void stop();
  [[nodiscard]] bool was_stopped() const { return was_stopped_; }
  /// The transport is about to go. Models may outlive it, and can still predict from what they
  /// hold.
  void end_job();

 private:
  void open_device(const WorkerOptions& options);

  std::unique_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<comm::Transport> alone_;
  comm::Communicator ranks_;
  Cluster cluster_;
  comm::Communicator peers_;
  RollCall roll_call_{*this};
  control::Member* member_;
  Requests no_requests_;
  bool has_trained_ = false;
  bool was_stopped_ = false;
  bool has_ended_ = false;
};

}  // namespace troupe::api::detail
