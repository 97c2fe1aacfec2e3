#pragma once

#include "core/base/activity.h"
#include "core/report/console.h"
#include "dist/comm/communicator.h"
#include "dist/control/requests.h"

namespace troupe {

namespace control {
class Member;
}

/// Whether a run ends after an evaluation, which it is given as a line of metrics.jsonl.
using Referee = std::function<bool(const std::string& evaluation)>;

/// What one rank of a job has to work with.
struct Rank {
  comm::Communicator& ranks;
  Device& device;
  Device& host;      ///< For tables that stay in host memory. It may be the same.
  Console& console;  ///< Only rank 0 writes to it.
  Requests& requests;
  /// Why that device, if not empty. It is printed once the input is good.
  std::string_view device_note;
  /// Set if a coordinator watches the job. If none does, each wait for a rank has a deadline.
  control::Member* member = nullptr;
  /// The cores that preparing data may use: beside the host's other ranks, and while they wait.
  struct {
    int own = 1;
    int alone = 1;
  } cores;
  const Referee* referee = nullptr;  ///< All ranks have one, or none does. That of rank 0 is asked.
};

/// A watched job has none, since one on each wait would take another rank's long work for a stall.
inline void set_deadlines(Rank rank, Seconds timeout) {
  rank.ranks.set_timeout(rank.member == nullptr ? timeout : comm::Communicator::kNoTimeout);
}

inline Activity::Kind work_on(const Device& device) {
  return device.is_host() ? Activity::Kind::kWork : Activity::Kind::kGpuWork;
}

}  // namespace troupe
