#pragma once

#include <chrono>
#include <memory>

#include "dist/control/control.pb.h"
#include "dist/control/invitation.h"

namespace troupe::control {

/// A rank's connection to its coordinator.
class Member {
 public:
  /// Throws if no address of the invitation leads to its coordinator, or the token is refused.
  explicit Member(const Invitation& invitation);
  Member(Member&&) = delete;
  ~Member();

  /// Waits for all ranks to join. Throws InputError if they do not agree.
  Start join(const Join& mine, std::chrono::duration<double> timeout);

 private:
  struct Link;

  std::unique_ptr<Link> link_;
};

}  // namespace troupe::control
