#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "core/base/seconds.h"
#include "dist/control/ending.h"
#include "dist/control/invitation.h"

namespace troupe::control {

enum class Reach : std::uint8_t { kThisMachine, kAllHosts };

/// A container may have none, and a coordinator needs it for kThisMachine.
bool has_loopback();

struct Supervision {
  Seconds timeout{};  ///< With 0, the job is not watched.
  /// Called once, on the coordinator's thread, when rank 0 ends or any rank is lost.
  std::function<void(const Ending&)> on_end;
  /// Called on that thread when rank 0 waits for `answer_evaluation`.
  std::function<void()> on_evaluation;
};

/// Waits for a job's ranks, checks that they agree, hands out the plan, and watches them. It serves
/// on a thread of its own, on a port that the system chooses, for as long as it lives. Whoever does
/// not show the token at once is dropped, and changes nothing.
class Coordinator {
 public:
  Coordinator(int ranks, Reach reach, Supervision supervision = {});
  Coordinator(Coordinator&&) = delete;
  ~Coordinator();

  [[nodiscard]] const Invitation& invitation() const;
  [[nodiscard]] Stage stage() const;

  /// Asks for a checkpoint, and perhaps for the run to stop after it.
  void request(bool stops);
  /// If rank 0 waits to learn whether its run ends, `ends_run` tells that from the evaluation.
  void answer_evaluation(const std::function<bool(const std::string&)>& ends_run);

 private:
  class Server;

  std::unique_ptr<Server> server_;
};

}  // namespace troupe::control
