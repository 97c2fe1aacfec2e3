#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "core/data/io/array_file.h"
#include "core/data/io/line_reader.h"

namespace troupe::data {

/// A folder of files that take long to make, shared by any ranks and jobs. One of them makes a file
/// while the others wait. Nothing that goes wrong with the folder stops a run.
struct Cache {
  /// `troupe/data` in the user's folder for caches.
  static Path default_folder();

  /// The file of this name and fingerprint, which `write` makes unless it is there and whole. If
  /// the folder fails, the file is a temporary one, and if that fails too, it is null. `write` may
  /// thus be called twice.
  std::shared_ptr<const ArrayFile> get(std::uint64_t name, std::uint64_t fingerprint,
                                       const std::function<void(ArrayWriter&)>& write,
                                       Warnings& warnings) const;

  Path folder;
  /// Data in smaller files is read anew each time, which takes less than a second.
  std::uintmax_t fewest_bytes = 1 << 20;
  std::int64_t most_resident_bytes = ArrayFile::kMostResidentBytes;
  /// How long to wait for a maker that shows no sign of life, as when it was suspended or its
  /// host has died.
  std::chrono::milliseconds patience = std::chrono::seconds(30);
  /// Files that go unused for this long are removed.
  std::chrono::hours lifetime = std::chrono::days(14);
  /// So are the longest unused, as far as those of over an hour ago take more than this.
  std::uintmax_t most_idle_bytes = std::uintmax_t{16} << 30;
};

}  // namespace troupe::data
