#pragma once

#include <string>

#include "core/base/file.h"
#include "core/base/seconds.h"
#include "dist/checkpoint/store.h"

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
  /// A file that is there for a moment, while the ranks see whether they share the folder.
  [[nodiscard]] Path mark(std::string_view attempt) const;

  /// Throws InputError if the folder holds an earlier run.
  void check_unused() const;
  /// Whether a checkpoint's best model is still there, in its place or retired, and undamaged.
  [[nodiscard]] bool has_model(const checkpoint::SavedModel& saved) const;

  Path folder;
};

/// Whether a resumed run keeps what it logged. A checkpoint comes before its step's evaluation.
constexpr bool precedes_checkpoint(Index step, bool is_evaluation, Index checkpoint_step) {
  return is_evaluation ? step < checkpoint_step : step <= checkpoint_step;
}

/// A run's folder, held against other runs for as long as this lives.
class RunFolder {
 public:
  /// Makes the folder, with a lock file and nothing more. It waits so long for another run to let
  /// go.
  RunFolder(RunPaths paths, Seconds patience);

  /// Removes an earlier run's files, and no others.
  void clear() const;
  /// Puts the folder back as it was when the run was in this state.
  void rewind(const checkpoint::RunState& state) const;

 private:
  void remove_marks() const;

  RunPaths paths_;
  File lock_;
};

}  // namespace troupe
