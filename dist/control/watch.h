#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/seconds.h"
#include "dist/control/control.pb.h"

namespace troupe::control {

/// How often each side of a connection shows that it is alive.
Seconds beat_period(Seconds timeout);

/// How long something has not happened. It counts only time in which this process ran, so that a
/// job that was suspended as a whole does not wake to find all its ranks overdue.
class Patience {
 public:
  /// Called once in each period. Returns whether the time is up, which is early enough that the
  /// attempt has ended by the timeout.
  bool runs_out(Seconds period, Seconds timeout);
  void renew() { waited_ = {}; }

  /// Such as "4.8 s".
  [[nodiscard]] std::string waited() const;

 private:
  Seconds waited_{};
};

/// Such as "after step 7 it was busy with an evaluation".
std::string last_known(const Beat& beat);

/// Knows each rank's step and phase from its beats, and finds the one that holds up the job.
class Watch {
 public:
  /// Starting many processes has its own pace, so until all have joined the timeout is at least
  /// this.
  static constexpr Seconds kShortestStart{5};

  /// A rank that computes has so many timeouts to get further, for the sake of a long sort or a
  /// library's call, which cannot note their progress.
  static constexpr int kTimeoutsForEffort = 3;

  Watch(int ranks, Seconds timeout) : ranks_(ranks), timeout_(timeout) {}

  void admit(int rank, const Process& process) { ranks_[rank].process = process; }
  void hear(int rank, const Beat& beat);
  void note_all_joined() { have_all_joined_ = true; }
  void release(int rank) { ranks_[rank].has_left = true; }

  [[nodiscard]] bool have_all_joined() const { return have_all_joined_; }
  [[nodiscard]] bool has_left(int rank) const { return ranks_[rank].has_left; }
  [[nodiscard]] const std::optional<Process>& process(int rank) const {
    return ranks_[rank].process;
  }
  [[nodiscard]] const Beat& last_beat(int rank) const { return ranks_[rank].beat; }

  /// Called once in each beat period. Returns what is wrong, if a rank is silent or none gets on.
  std::optional<std::string> find_fault();
  [[nodiscard]] std::string describe_death(int rank) const;

 private:
  struct Rank {
    std::optional<Process> process;
    Beat beat;
    Patience silence;
    bool has_left = false;
  };

  [[nodiscard]] std::string name_of(int rank) const;
  [[nodiscard]] std::string describe_silence(int rank) const;
  [[nodiscard]] std::string describe_stall(const Patience& patience) const;

  std::vector<Rank> ranks_;
  Seconds timeout_;
  Patience standstill_;  ///< Since any rank got further.
  Patience idleness_;    ///< Since any got further or computed.
  bool have_all_joined_ = false;
};

}  // namespace troupe::control
