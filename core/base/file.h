#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

struct FilePiece;

using Path = std::filesystem::path;

/// Tells one state of a file from another without reading it.
struct FileStamp {
  bool operator==(const FileStamp&) const = default;

  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
};

/// An open file. Every failure throws with the path and the system's reason.
class File {
 public:
  enum class Lock : std::uint8_t { kShared, kExclusive };

  /// Throws InputError if the file cannot be read.
  static File open(const Path& path);
  /// Creates the file, or empties it.
  static File create(const Path& path);
  /// Creates the file, or writes after its end.
  static File append(const Path& path);
  /// Opens a file that is there for `write_at`.
  static File open_for_writing(const Path& path);
  /// For reading and writing.
  static File open_or_create(const Path& path);
  /// A new file without a name in that folder, for writing and reading. It goes when it is closed.
  static File scratch(const Path& folder);
  static File standard_input();
  /// For reading `content`.
  static File in_memory(std::string name, std::string_view content);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  /// Waits only until some bytes are there. Returns their number, which is 0 at the end.
  std::size_t read_some(std::span<char> buffer);
  /// Fills the buffer, and leaves the position alone, so threads may share the file.
  void read_at(std::int64_t offset, std::span<std::byte> buffer) const;
  /// Whether `read_some` would return at once.
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] std::int64_t size() const { return stamp().size; }
  [[nodiscard]] FileStamp stamp() const;
  /// Whether the path leads to this very file.
  [[nodiscard]] bool is_at(const Path& path) const;
  /// Later reads then come from the disk or the file server, if the file was synced.
  void drop_cached_pages() const;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// All of another file, a piece at a time.
  void write(const File& source);
  void write_at(std::int64_t offset, std::span<const std::byte> bytes);
  /// Returns when what was written would survive a power cut.
  void sync();
  void resize(std::int64_t size);
  /// Sets its time to now, if it can.
  void touch() const;
  /// NFS sends what was written now, and only then reports a failure to write.
  void close();

  /// Turns writing past the page cache on or off. It needs whole, aligned pages. Returns false if
  /// the file system cannot do it.
  [[nodiscard]] bool try_set_direct(bool is_direct);

  /// Takes a lock that lasts while the file is open. Returns false if another open file's is in the
  /// way. A file system without locks grants it to all. On NFS a shared lock needs a file that is
  /// open for reading, and an exclusive one for writing.
  [[nodiscard]] bool try_lock(Lock kind);

  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  friend class MappedFile;
  friend void read_scattered(const File& file, std::span<const FilePiece> pieces);

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  std::string name_;
};

/// A whole file as read-only memory. Only the pages that are read come from the disk.
class MappedFile {
 public:
  explicit MappedFile(const File& file);
  MappedFile(MappedFile&&) = delete;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

  /// Takes the pages read so far out of this process's memory. They come back if read again.
  void release_pages() const { release_pages(bytes_); }
  void release_pages(std::span<const std::byte> some) const;

 private:
  std::span<std::byte> bytes_;
};

/// Replaces a file in one step: readers see the old content until `commit`, and never a part.
class FileReplacement {
 public:
  explicit FileReplacement(Path target);
  FileReplacement(FileReplacement&&) = delete;
  ~FileReplacement();

  /// Where the new content lies until the commit.
  [[nodiscard]] const Path& draft() const { return draft_; }
  File& file() { return file_; }
  void commit();

 private:
  Path target_;
  Path draft_;
  File file_;
};

/// `TARGET.RANDOM.part`. An NFS client remembers for up to a minute which file a name led to, so no
/// draft's name is used twice.
Path new_draft_name(const Path& target);
/// Removes those that killed writers left, as far as it can. No other writer may be at work.
void remove_drafts_of(const Path& target);

/// Makes this host forget what it has cached about the path and the folders that lead to it. An NFS
/// client may otherwise miss for a minute that another host has made, moved or replaced one of
/// them. Returns nothing if there is no such file.
std::optional<FileStamp> revalidate(const Path& path);

std::string read_file(const Path& path);

/// With its parents, unless it is there.
void make_folder(const Path& path);
/// Returns when the folder's list of files would survive a power cut.
void sync_folder(const Path& path);

enum class Durability : std::uint8_t { kSynced, kCached };

void replace_file(const Path& path, std::string_view content,
                  Durability durability = Durability::kSynced);

}  // namespace troupe
