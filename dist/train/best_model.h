#pragma once

#include <optional>

#include "dist/checkpoint/manifest.h"
#include "dist/plan/job.h"

namespace troupe {

/// Rank 0's hold on a run's model folder. It keeps the saved weights open, so it can put them back
/// if the folder is moved or removed while the run goes on.
class BestModel {
 public:
  BestModel(const Job& job, Path folder) : job_(job), folder_(std::move(folder)) {}

  [[nodiscard]] const Path& folder() const { return folder_; }

  /// Once weights that are known to be whole are in the folder. Adds the model's other files.
  void take_up(const checkpoint::SavedModel& saved);

  /// At the end of the run. Throws unless the folder then has these weights, and loads.
  void check_loads(const checkpoint::SavedModel& saved);

 private:
  void describe(const checkpoint::SavedModel& saved) const;
  void put_back(const checkpoint::SavedModel& saved);

  const Job& job_;
  Path folder_;
  std::optional<File> weights_;
  FileStamp stamp_;  ///< When they were last known to be whole.
};

}  // namespace troupe
