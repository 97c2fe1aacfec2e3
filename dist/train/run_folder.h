#pragma once

#include "core/base/file.h"

namespace troupe {

/// The folder that a run leaves its results in, held against other runs for as long as this lives.
class RunFolder {
 public:
  /// Throws InputError if the folder holds an earlier run. It changes nothing.
  static void check_unused(const Path& path);

  static Path model_folder(const Path& path);

  /// Makes the folder, and changes nothing in it.
  explicit RunFolder(Path path);

  /// With `overwrite`, removes an earlier run's files, and no others. Without, there must be none.
  void prepare(bool overwrite) const;

  [[nodiscard]] Path config_file() const;
  [[nodiscard]] Path metrics_file() const;
  [[nodiscard]] Path status_file() const;
  [[nodiscard]] Path summary_file() const;
  [[nodiscard]] Path model_folder() const { return model_folder(path_); }

 private:
  Path path_;
  File lock_;
};

}  // namespace troupe
