#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/base/file.h"
#include "core/base/file_lock.h"
#include "core/base/seconds.h"
#include "dist/checkpoint/store.h"
#include "dist/train/run_status.h"

namespace troupe {

/// What a run leaves in its folder.
struct RunPaths {
  [[nodiscard]] Path config() const { return folder / "config.yaml"; }
  [[nodiscard]] Path metrics() const { return folder / "metrics.jsonl"; }
  [[nodiscard]] Path status() const { return folder / "status.json"; }
  [[nodiscard]] Path summary() const { return folder / "summary.json"; }
  [[nodiscard]] Path profile() const { return folder / "profile.json"; }
  [[nodiscard]] Path report() const { return folder / "report.html"; }
  [[nodiscard]] Path model() const { return folder / "model"; }
  [[nodiscard]] checkpoint::Store checkpoints() const {
    return checkpoint::Store(folder / "checkpoints");
  }
  /// What the run began with, as a checkpoint's manifest, for a restart before there is one.
  [[nodiscard]] Path start() const { return folder / ".troupe-start"; }
  /// The same, until the launch has made the folder its own.
  [[nodiscard]] Path start_draft(std::string_view launch) const;
  /// A draft of this is there for a moment, while the ranks see whether they share the folder.
  [[nodiscard]] Path mark() const { return folder / ".troupe-mark"; }

  /// Whether the status is that of another launch.
  [[nodiscard]] bool is_taken_from(std::string_view launch) const;
  /// Nothing, if the folder holds no run.
  [[nodiscard]] std::optional<Path> file_of_earlier_run() const;
  /// Throws InputError if the folder holds an earlier run.
  void check_unused() const;
  /// For a checkpoint's best model as retired and in its place: 1 if it is not there, or if this
  /// reader's share of it is damaged.
  [[nodiscard]] std::array<double, 2> faults_of_model(const checkpoint::SavedModel& saved,
                                                      int reader, int readers) const;

  Path folder;
};

/// Whether a resumed run keeps what it logged. A checkpoint comes before its step's evaluation.
constexpr bool precedes_checkpoint(Index step, bool is_evaluation, Index checkpoint_step) {
  return is_evaluation ? step < checkpoint_step : step <= checkpoint_step;
}

/// A run's folder, held against other runs for as long as this lives.
class RunFolder {
 public:
  /// The ranks of a run that was just killed may hold its folder for a moment more.
  static constexpr Seconds kTimeToLetGo{5};

  /// Makes the folder, with a lock file and nothing more. It waits so long for another run to let
  /// go, and takes the folder from one on another host that has fallen silent.
  RunFolder(RunPaths paths, Seconds patience);

  /// Throws if that has happened to this one, as while it was suspended.
  void check_held() const;
  /// Throws if the folder is no longer held, and then changes nothing.
  void write_status(const RunStatus& status) const;

  /// Removes an earlier run's files, and no others.
  void clear() const;
  /// Puts the folder back as it was when the run was in this state.
  void rewind(const checkpoint::RunState& state) const;

 private:
  void remove_drafts() const;

  RunPaths paths_;
  FileLock lock_;
};

}  // namespace troupe
