#pragma once

#include <memory>

#include "dist/comm/communicator.h"
#include "dist/control/coordinator.h"
#include "dist/control/member.h"

namespace troupe::control {

/// A rank's tie to a coordinator that rank 0 hosts.
struct Attendance {
  std::unique_ptr<Coordinator> coordinator;  ///< On rank 0.
  std::unique_ptr<Member> member;
};

/// All ranks of a job that has no launcher call this. A failure is a comm::SharedError.
Attendance attend(comm::Communicator& ranks, Supervision supervision, Reactions reactions);

}  // namespace troupe::control
