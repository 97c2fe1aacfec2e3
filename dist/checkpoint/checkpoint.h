#pragma once

#include <deque>
#include <functional>
#include <map>

#include "core/base/file.h"
#include "core/optim/keyed_table.h"
#include "dist/checkpoint/manifest.h"

namespace troupe::checkpoint {

Path folder_of_step(const Path& store, Index step);
Path manifest_file(const Path& folder);
Path part_file(const Path& folder, int rank);

/// Whether the file is there and has that fingerprint.
bool is_whole(const Path& file, Fingerprint expected);

/// Throws InputError, which names the file, unless the folder has a good manifest.
Manifest read_manifest(const Path& folder);
Manifest read_manifest_file(const Path& file);

/// Throws InputError unless the store has that very checkpoint. Returns its manifest.
Manifest read_base(const Path& store, Base base);

/// One checkpoint with those that it builds on, mapped into memory. Every fault in them is an
/// InputError that names the file.
class Checkpoint {
 public:
  /// Checks the manifest and the parts' sizes, and finds the chunks.
  explicit Checkpoint(Path folder);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] const Manifest& manifest() const { return manifest_; }

  /// Null unless it is a delta.
  [[nodiscard]] const Checkpoint* base() const { return base_.get(); }

  /// Compares one reader's share of the parts with their checksums.
  void verify(int reader, int readers) const;

  /// Gives a share, whose moments are prepared, its own rows of the parameter, whoever saved them.
  void restore(Weights& share, Stream& stream) const;
  void restore(KeyedTable& share, Stream& stream) const;

  /// The chunks of the whole checkpoint and then of each delta, so later ones replace earlier rows.
  void replay(const std::string& name, const std::function<void(const RowChunk&)>& visit) const;

  /// The scale of a parameter's stored values, whichever checkpoint of the chain has them.
  [[nodiscard]] double scale_of(const std::string& name) const;

  /// Its own only. Holds no more than one in memory at a time. It is an error if there is none.
  void for_each_chunk(const std::string& name,
                      const std::function<void(const RowChunk&)>& visit) const;

 private:
  struct Place {
    const MappedFile* part;
    std::span<const std::byte> bytes;
  };

  void add_part(const Path& path, Index size);

  Path folder_;
  Manifest manifest_;
  std::unique_ptr<const Checkpoint> base_;
  std::deque<MappedFile> parts_;
  std::multimap<std::string, Place> chunks_;  ///< By name.
};

}  // namespace troupe::checkpoint
