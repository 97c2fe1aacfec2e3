#include "core/base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>
#include <vector>

#include "core/base/activity.h"
#include "core/base/error.h"
#include "core/base/host.h"

namespace troupe {
namespace {

constexpr std::string_view kDraftExtension = ".part";
constexpr std::size_t kDraftDigits = 12;

template <class Call>
auto until_not_interrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

std::optional<FileStamp> stamp_of(int descriptor, const char* path, int flags) {
  struct statx status{};
  if (::statx(descriptor, path, flags, STATX_INO | STATX_SIZE | STATX_MTIME, &status) != 0) {
    return std::nullopt;
  }
  return FileStamp{status.stx_ino, static_cast<std::int64_t>(status.stx_size),
                   status.stx_mtime.tv_sec * 1'000'000'000 + status.stx_mtime.tv_nsec};
}

}  // namespace

File File::open(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw InputError("{}: cannot open: {}", path.string(), last_error());
  return {descriptor, path.string()};
}

File File::create(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) throw Error("{}: cannot create: {}", path.string(), last_error());
  return {descriptor, path.string()};
}

File File::append(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) throw Error("{}: cannot create: {}", path.string(), last_error());
  return {descriptor, path.string()};
}

File File::open_for_writing(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) throw Error("{}: cannot open: {}", path.string(), last_error());
  return {descriptor, path.string()};
}

File File::open_or_create(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) throw Error("{}: cannot create: {}", path.string(), last_error());
  return {descriptor, path.string()};
}

File File::scratch(const Path& folder) {
  std::string name = folder / "troupe-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw Error("{}: cannot create a file: {}", folder.string(), last_error());
  ::unlink(name.c_str());
  return {descriptor, "a temporary file in " + folder.string()};
}

File File::standard_input() {
  return {::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input"};
}

File File::in_memory(std::string name, std::string_view content) {
  File file(::memfd_create("troupe", MFD_CLOEXEC), std::move(name));
  if (file.descriptor_ < 0) throw Error("{}: cannot create: {}", file.name_, last_error());
  file.write(content);
  ::lseek(file.descriptor_, 0, SEEK_SET);
  return file;
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::size_t File::read_some(std::span<char> buffer) {
  const auto count =
      until_not_interrupted([&] { return ::read(descriptor_, buffer.data(), buffer.size()); });
  if (count < 0) throw InputError("{}: cannot read: {}", name_, last_error());
  return count;
}

void File::read_at(std::int64_t offset, std::span<std::byte> buffer) const {
  while (!buffer.empty()) {
    const auto count = until_not_interrupted(
        [&] { return ::pread(descriptor_, buffer.data(), buffer.size(), offset); });
    if (count < 0) throw Error("{}: cannot read: {}", name_, last_error());
    if (count == 0) throw Error("{}: the file is cut short", name_);
    buffer = buffer.subspan(count);
    offset += count;
  }
}

bool File::is_ready() const {
  pollfd request{.fd = descriptor_, .events = POLLIN};
  return ::poll(&request, 1, 0) > 0;
}

FileStamp File::stamp() const {
  const std::optional<FileStamp> stamp = stamp_of(descriptor_, "", AT_EMPTY_PATH);
  if (!stamp) throw Error("{}: {}", name_, last_error());
  return *stamp;
}

bool File::is_at(const Path& path) const {
  const std::optional<FileStamp> own = stamp_of(descriptor_, "", AT_EMPTY_PATH);
  const std::optional<FileStamp> there = revalidate(path);
  return own && there && own->inode == there->inode;
}

void File::drop_cached_pages() const { ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED); }

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto count =
        until_not_interrupted([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    if (count < 0) throw Error("{}: cannot write: {}", name_, last_error());
    bytes = bytes.subspan(count);
  }
}

void File::write(const File& source) {
  constexpr std::int64_t kCopiedAtOnce = 1 << 20;
  std::vector<std::byte> piece;
  for (std::int64_t done = 0, size = source.size(); done < size; done += kCopiedAtOnce) {
    piece.resize(std::min(kCopiedAtOnce, size - done));
    source.read_at(done, piece);
    write(piece);
    note_progress();
  }
}

void File::write_at(std::int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto count = until_not_interrupted(
        [&] { return ::pwrite(descriptor_, bytes.data(), bytes.size(), offset); });
    if (count < 0) throw Error("{}: cannot write: {}", name_, last_error());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::sync() {
  if (::fsync(descriptor_) < 0) throw Error("{}: cannot write: {}", name_, last_error());
}

void File::resize(std::int64_t size) {
  if (::ftruncate(descriptor_, size) < 0) throw Error("{}: cannot write: {}", name_, last_error());
}

void File::touch() const { ::futimens(descriptor_, nullptr); }

void File::close() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) < 0 && errno != EINTR) {
    throw Error("{}: cannot write: {}", name_, last_error());
  }
}

bool File::try_set_direct(bool is_direct) {
  return ::fcntl(descriptor_, F_SETFL, is_direct ? O_DIRECT : 0) == 0;
}

bool File::try_lock(Lock kind) {
  return ::flock(descriptor_, (kind == Lock::kShared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 ||
         errno != EWOULDBLOCK;
}

MappedFile::MappedFile(const File& file) {
  const auto size = static_cast<std::size_t>(file.size());
  if (size == 0) return;
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor_, 0);
  if (data == MAP_FAILED) throw InputError("{}: cannot read: {}", file.name(), last_error());
  bytes_ = {static_cast<std::byte*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release_pages(std::span<const std::byte> some) const {
  // A read also maps the pages around it, up to this far back.
  constexpr std::size_t kAround = 64 << 10;
  const std::size_t offset = some.data() - bytes_.data();
  const std::size_t first = offset - offset % kAround;
  ::madvise(bytes_.data() + first, offset + some.size() - first, MADV_DONTNEED);
}

FileReplacement::FileReplacement(Path target)
    : target_(std::move(target)), draft_(new_draft_name(target_)), file_(File::create(draft_)) {}

FileReplacement::~FileReplacement() {
  std::error_code ignored;  // After a commit there is no draft to remove.
  std::filesystem::remove(draft_, ignored);
}

void FileReplacement::commit() {
  file_.close();  // Or another host could see the name before the content.
  if (::rename(draft_.c_str(), target_.c_str()) < 0) {
    throw Error("{}: cannot replace: {}", target_.string(), last_error());
  }
}

Path new_draft_name(const Path& target) {
  return fmt::format("{}.{}{}", target.string(), random_word().substr(0, kDraftDigits),
                     kDraftExtension);
}

void remove_drafts_of(const Path& target) {
  namespace fs = std::filesystem;
  const std::string start = target.filename().string() + ".";
  std::error_code ignored;
  for (fs::directory_iterator entry(fs::absolute(target).parent_path(), ignored), end; entry != end;
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (name.starts_with(start) && name.ends_with(kDraftExtension) &&
        name.size() == start.size() + kDraftDigits + kDraftExtension.size()) {
      fs::remove_all(entry->path(), ignored);
    }
  }
}

// A client that finds a folder changed looks up its names again.
std::optional<FileStamp> revalidate(const Path& path) {
  const auto ask = [](const Path& one) {
    return stamp_of(AT_FDCWD, one.c_str(), AT_STATX_FORCE_SYNC);
  };
  Path way = ".";
  for (const Path& name : path) {
    if (name != path.root_directory()) ask(way);
    way /= name;
  }
  return ask(way);
}

std::string read_file(const Path& path) {
  File file = File::open(path);
  std::string content;
  std::array<char, 1 << 16> buffer{};
  while (const std::size_t count = file.read_some(buffer)) content.append(buffer.data(), count);
  return content;
}

void make_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw InputError("{}: cannot make the folder: {}", path.string(), error.message());
}

void sync_folder(const Path& path) {
  const int descriptor = ::open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);  // Some file systems refuse, and offer nothing better.
  ::close(descriptor);
}

void replace_file(const Path& path, std::string_view content, Durability durability) {
  FileReplacement replacement(path);
  replacement.file().write(content);
  if (durability == Durability::kSynced) replacement.file().sync();
  replacement.commit();
  if (durability == Durability::kSynced) sync_folder(path.parent_path());
}

}  // namespace troupe
