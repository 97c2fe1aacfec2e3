#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dist/control/ending.h"
#include "dist/control/watch.h"

namespace troupe::control {

/// What the coordinator does about the frames of a job's ranks. It knows no socket and no clock,
/// and no frame makes it throw.
class Session {
 public:
  using Send = std::function<void(int rank, const Frame&)>;

  /// With a timeout of 0 it does not watch. `on_end` is called once, before any rank is dismissed.
  Session(int ranks, Seconds timeout, Send send, std::function<void(const Ending&)> on_end);

  /// For a peer that has shown the token. It is refused if its rank is none of the job's, or taken.
  [[nodiscard]] bool can_admit(int rank) const;
  void admit(const Hello& hello);

  void take(int rank, const Frame& frame);
  /// Its connection has ended.
  void lose(int rank);
  /// Once in each beat period.
  void tick();
  void request(bool stops);

  [[nodiscard]] Stage stage() const;

 private:
  void take_join(int rank, const Join& join);
  void take_farewell(int rank, const Farewell& farewell);
  void end(const Ending& ending);
  void send_to_all(const Frame& frame, const Frame* for_first = nullptr) const;

  Seconds timeout_;
  Send send_;
  std::function<void(const Ending&)> on_end_;
  Watch watch_;
  std::vector<std::optional<Join>> joins_;  ///< By rank.
  std::optional<Request> request_;          ///< It waits until rank 0 is there.
  int joined_ = 0;
  bool has_ended_ = false;
};

}  // namespace troupe::control
