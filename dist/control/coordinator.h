#pragma once

#include <cstdint>
#include <memory>

#include "dist/control/invitation.h"

namespace troupe::control {

enum class Reach : std::uint8_t { kThisMachine, kAllHosts };

/// Waits for a job's ranks, checks that they agree, and hands out the plan. It serves on a thread
/// of its own, on a port that the system chooses, for as long as it lives. Whoever does not show
/// the token at once is dropped, and changes nothing.
class Coordinator {
 public:
  Coordinator(int ranks, Reach reach);
  Coordinator(Coordinator&&) = delete;
  ~Coordinator();

  [[nodiscard]] const Invitation& invitation() const;

 private:
  class Server;

  std::unique_ptr<Server> server_;
};

}  // namespace troupe::control
