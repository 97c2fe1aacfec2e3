#pragma once

#include <troupe/model.h>

#include "dist/comm/communicator.h"

namespace troupe::api::detail {

/// What stands behind a Worker.
class WorkerState {
 public:
  /// All ranks call this. Without a transport, there is one.
  WorkerState(comm::Transport* transport, const WorkerOptions& options);

  [[nodiscard]] int rank() const { return ranks_.rank(); }
  [[nodiscard]] int size() const { return ranks_.size(); }
  /// Throws if the job has ended.
  void check_running() const;
  comm::Communicator& ranks() {
    check_running();
    return ranks_;
  }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] Stream& stream() const { return *stream_; }

  /// The transport is about to go. Models may outlive it, and can still predict.
  void end_job() { has_ended_ = true; }

 private:
  void open_gpu();

  std::unique_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<comm::Transport> alone_;
  comm::Communicator ranks_;
  bool has_ended_ = false;
};

}  // namespace troupe::api::detail
