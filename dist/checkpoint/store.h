#pragma once

#include <vector>

#include "core/base/file.h"
#include "dist/checkpoint/manifest.h"

namespace troupe::checkpoint {

/// A run's `checkpoints` folder. A checkpoint is written as a draft, and appears in one rename.
///
/// The run's best model may be replaced after a checkpoint that counts on it. The replaced weights
/// are therefore kept here, for as long as such a checkpoint is.
class Store {
 public:
  explicit Store(Path folder) : folder_(std::move(folder)) {}

  /// The newest first.
  [[nodiscard]] std::vector<Index> steps() const;
  [[nodiscard]] Path folder_of(Index step) const;
  /// See `retire`.
  [[nodiscard]] std::vector<Index> retired_steps() const;
  [[nodiscard]] Path retired_file(Index step) const;
  /// `writers` is a name that no other attempt has, in case one of its ranks is still alive.
  [[nodiscard]] Path draft_of(Index step, std::string_view writers) const;

  // Only one rank changes the store.

  /// Writes the manifest of a draft whose parts are synced, and makes it the newest checkpoint.
  void commit(const Path& draft, const Manifest& manifest) const;
  /// As far as it can. What is left is a draft.
  void remove(Index step) const;
  /// Renames the checkpoints after this step, so that they no longer count.
  void set_aside_after(Index step) const;

  /// Keeps the weights of this step, which are about to be replaced.
  void retire(const Path& weights, Index step) const;

  /// Undoes what a run did after it was in this state. It removes drafts, puts the best weights of
  /// then back, and sets later checkpoints aside.
  void rewind(const RunState& state, const Path& weights) const;

  /// Removes all that a store writes, and nothing else.
  void clear() const;

 private:
  [[nodiscard]] std::vector<Index> numbers(std::string_view prefix, std::string_view suffix) const;
  /// Drafts, and what was set aside or retired.
  [[nodiscard]] std::vector<Path> side_files() const;

  Path folder_;
};

}  // namespace troupe::checkpoint
