// A delta is a folder with what turns one model into the next. docs/formats.md describes it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/tensor/safetensors.h"

namespace troupe {

/// Raise it with any change that an earlier release would misread, and keep reading all earlier
/// versions.
inline constexpr int kDeltaFormatVersion = 1;

struct DeltaManifest {
  /// Throws InputError unless the folder holds a delta that this release can read.
  static DeltaManifest read(const Path& folder);
  [[nodiscard]] std::string to_text() const;

  static Path changes_file(const Path& folder) { return folder / "changes.safetensors"; }
  /// Of the files in which the two models differ, but for the weights.
  static Path files_folder(const Path& folder) { return folder / "files"; }
  // The tensors that say how the rows of a tensor, and those of its keys, are edited.
  static std::string dropped_rows(const std::string& tensor) { return tensor + ":dropped"; }
  static std::string new_rows(const std::string& tensor) { return tensor + ":rows"; }
  static std::string removed_keys(const std::string& tensor) { return tensor + ":removed_keys"; }

  std::uint64_t base = 0;  ///< See digest_of_model, as for the result.
  std::uint64_t result = 0;
  /// Each tensor of the result, with the one whose edits it follows, or "" if it is there whole.
  std::map<std::string, std::string> tensors;
  std::vector<std::string> files;  ///< All of the result's, but for the weights.
};

/// The names of a model's files, but for the weights, in order.
std::vector<std::string> other_files_of(const Path& model_folder);

/// A hash of all a model's tensors and files, which reads and so checks them.
std::uint64_t digest_of_model(const Path& folder);

/// Calls `take` with some rows of a tensor, a piece at a time, and keeps none in memory.
void for_pieces(const SafetensorsReader& file, SavedTensor& tensor, Index first, Index count,
                const std::function<void(std::span<const std::byte>)>& take);

/// A new folder that appears in one rename. Without `commit`, nothing is left of it.
class FolderDraft {
 public:
  /// Throws InputError if the target is there and is not an empty folder.
  explicit FolderDraft(const Path& target);
  FolderDraft(FolderDraft&&) = delete;
  ~FolderDraft();

  [[nodiscard]] const Path& path() const { return draft_; }
  void commit();

 private:
  Path target_;
  Path draft_;
};

/// Synced, and with its folder made.
void copy_synced(const Path& from, const Path& to);

}  // namespace troupe
