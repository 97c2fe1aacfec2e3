#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "core/data/io/block_file.h"

namespace troupe::data {

struct Cache;

/// Makes the files that one of the cache is made from. If they lie in the cache's folder, then all
/// processes that want that file share the work. Threads may share it.
class Workshop {
 public:
  using Write = std::function<void(BlockWriter&)>;

  /// Its files are in memory.
  Workshop() = default;
  /// Its files have no names, and are in this folder.
  explicit Workshop(Path scratch_folder) : scratch_folder_(std::move(scratch_folder)) {}
  /// Its files are named after `product`, and stay there if the work is interrupted.
  Workshop(const Cache& cache, Path product) : cache_(&cache), product_(std::move(product)) {}

  /// The file with this key. It is written unless it is there, or another process is writing it.
  [[nodiscard]] BlockFilePtr get(std::uint64_t key, const Write& write) const;
  /// Writes the file for whoever will get it, unless another process has begun to.
  void contribute(std::uint64_t key, const Write& write) const;
  /// Removes the files, as far as nobody reads them.
  void clear() const;

 private:
  [[nodiscard]] Path path_of(std::uint64_t key) const;

  Path scratch_folder_;
  const Cache* cache_ = nullptr;
  Path product_;
};

/// How a file of the cache is made.
struct Recipe {
  /// Each process that wants the file calls this first, to contribute what it can.
  std::function<void(const Workshop&)> help;
  /// Then one of them calls this, while the others wait.
  std::function<void(const Workshop&, BlockWriter&)> make;
};

/// A folder of files that take long to make, shared by any ranks and jobs. Nothing that goes wrong
/// with the folder stops a run.
struct Cache {
  /// `troupe/data` in the user's folder for caches.
  static Path default_folder();

  /// The file of this name and fingerprint, which is made unless it is there. If the folder fails,
  /// the file is a temporary one, and if that fails too, it is in memory. The recipe may thus be
  /// followed three times.
  BlockFilePtr get(std::uint64_t name, std::uint64_t fingerprint, const Recipe& recipe,
                   std::vector<std::string>& warnings) const;

  /// A hash of what the files hold. Only those are read whose size or times are not as the folder
  /// remembers them.
  [[nodiscard]] std::uint64_t hash_content(std::span<const Path> files, int threads) const;

  Path folder;
  /// Data in smaller files is read anew each time, which takes a few hundredths of a second.
  std::uintmax_t fewest_bytes = 1 << 20;
  /// A file that changed this recently could change again and keep its times, as some file systems
  /// round them. Its hash is not remembered.
  std::chrono::milliseconds settling_time = std::chrono::seconds(2);
  /// How long to wait for a maker that shows no sign of life, as when it was suspended or its
  /// host has died.
  std::chrono::milliseconds patience = std::chrono::seconds(30);
  /// Files that go unused for this long are removed.
  std::chrono::hours lifetime = std::chrono::days(14);
  /// So are the longest unused, as far as those of over an hour ago take more than this.
  std::uintmax_t most_idle_bytes = std::uintmax_t{16} << 30;
};

}  // namespace troupe::data
