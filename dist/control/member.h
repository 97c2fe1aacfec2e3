#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/base/seconds.h"
#include "dist/control/ending.h"
#include "dist/control/invitation.h"

namespace troupe::control {

class Join;
class Start;

/// What a watched rank does when it hears from outside. They are called on the member's thread.
struct Reactions {
  std::function<void(bool stops)> on_request;
  /// The coordinator has ended the attempt, and has said why.
  std::function<void()> on_dismissed;
  /// The coordinator is gone or silent. The rank's other threads may be stuck, and nobody else can
  /// end them.
  std::function<void(const std::string& reason)> on_lost;
};

/// A rank's connection to its coordinator. If that watches the job, a thread here sends it the
/// process's Vitals, and watches it in turn.
class Member {
 public:
  /// Throws if no address of the invitation leads to its coordinator, or that refuses this rank.
  Member(const Invitation& invitation, int rank, Reactions reactions = {});
  Member(Member&&) = delete;
  ~Member();

  [[nodiscard]] const Invitation& invitation() const;

  /// Waits for all ranks to join. Throws InputError if they do not agree.
  Start join(const Join& mine, Seconds timeout);

  /// Whether the launcher's caller ends the run after this evaluation. It may take any time.
  bool ends_after(const std::string& evaluation);

  /// For news that should not wait for the next beat.
  void beat_now();

  /// Returns when the coordinator has taken note, or is lost.
  void leave(const Ending& ending);

 private:
  class Link;

  std::unique_ptr<Link> link_;
};

}  // namespace troupe::control
