#include "core/data/io/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/base/cache_folder.h"
#include "core/base/file_lock.h"
#include "core/base/host.h"

namespace troupe::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kNameDigits = 16;
constexpr std::string_view kExtension = ".troupe-ids";

void touch(const Path& file) { ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0); }

// NFS takes a file away from its readers when another host removes or replaces it. So a file's name
// stands for its content, and its readers hold a shared lock, without which it may be removed.

File open_to_keep(const Path& path) {
  try {
    File file = File::open(path);
    if (file.try_lock(File::Lock::kShared)) return file;
  } catch (const InputError& error) {
    throw Error("{}", error.what());  // It is no fault of the user's input.
  }
  throw Error("{}: the file is being removed", path.string());
}

void remove_unless_in_use(const Path& path) {
  try {
    std::error_code ignored;
    File file = File::open_for_writing(path);
    if (file.try_lock(File::Lock::kExclusive)) fs::remove(path, ignored);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is another user's, or gone already.
  }
}

/// Of the cache's own files. The folder may hold other things.
std::vector<fs::directory_entry> entries_of(const Cache& cache) {
  std::vector<fs::directory_entry> entries;
  std::error_code ignored;
  for (fs::directory_iterator entry(cache.folder, ignored), end; entry != end;
       entry.increment(ignored)) {
    const std::size_t digits = entry->path().filename().string().find(kExtension);
    if (digits == kNameDigits || digits == 2 * kNameDigits + 1) entries.push_back(*entry);
  }
  return entries;
}

/// Also the locks, and the drafts of makers that were killed.
void remove_unused(const Cache& cache) {
  constexpr std::chrono::hours kInUse(1);
  std::error_code ignored;  // They may be another user's, or gone already.
  std::vector<std::pair<fs::file_time_type::duration, Path>> by_age;
  for (const fs::directory_entry& entry : entries_of(cache)) {
    const fs::file_time_type used = entry.last_write_time(ignored);
    if (!ignored) by_age.emplace_back(fs::file_time_type::clock::now() - used, entry.path());
  }
  std::ranges::sort(by_age);
  for (std::uintmax_t bytes = 0; const auto& [age, path] : by_age) {
    if (age < kInUse) continue;
    const std::uintmax_t size = fs::file_size(path, ignored);
    bytes += ignored ? 0 : size;
    if (age > cache.lifetime || (size > 0 && bytes > cache.most_idle_bytes)) {
      remove_unless_in_use(path);
    }
  }
}

/// One call of Cache::get.
class Request {
 public:
  Request(const Cache& cache, std::uint64_t name, std::uint64_t fingerprint,
          const std::function<void(ArrayWriter&)>& write)
      : cache_(cache),
        name_(fmt::format("{:0{}x}", name, kNameDigits)),
        path_(cache.folder /
              fmt::format("{}-{:0{}x}{}", name_, fingerprint, kNameDigits, kExtension)),
        fingerprint_(fingerprint),
        write_(write) {}

  std::shared_ptr<const ArrayFile> from_folder(Warnings& warnings) {
    if (auto found = find()) return found;
    std::error_code ignored;  // Creating the lock will report it.
    if (fs::create_directories(cache_.folder, ignored)) {
      fs::permissions(cache_.folder, fs::perms::owner_all, ignored);  // It holds the user's data.
    }
    const FileLock lock(cache_.folder / fmt::format("{}{}.lock", name_, kExtension),
                        {.while_it_runs = Seconds::max(), .while_it_is_silent = cache_.patience});
    if (auto found = find()) return found;
    if (!damage_.empty()) warnings.push_back(damage_ + ", so the data is tokenised again");
    remove_superseded();
    remove_unused(cache_);

    FileReplacement draft(path_);
    // Opened now, so that it is this file even if another job replaces it at once.
    File written = open_to_keep(draft.draft());
    fill(draft.file(), cache_.folder);
    // A maker that took the lock over may be done, and have readers.
    if (auto found = lock.is_still_mine() ? nullptr : find()) return found;
    // It is not synced: the checksums will find what a power cut does to it.
    draft.commit();
    return open_written(std::move(written));
  }

  std::shared_ptr<const ArrayFile> from_scratch_file() {
    const Path folder = temporary_folder();
    File file = File::scratch(folder);
    fill(file, folder);
    return open_written(std::move(file));
  }

 private:
  std::shared_ptr<const ArrayFile> find() {
    damage_.clear();
    if (!revalidate(path_)) return nullptr;
    try {
      auto found = ArrayFile::open(open_to_keep(path_), fingerprint_, cache_.most_resident_bytes);
      if (found) touch(path_);
      return found;
    } catch (const Error& error) {
      damage_ = error.what();
      return nullptr;
    }
  }

  /// What was made from these files as they were before, or by another build.
  void remove_superseded() const {
    for (const fs::directory_entry& entry : entries_of(cache_)) {
      if (entry.path().filename().string().starts_with(name_) &&
          entry.path().extension() != ".lock") {
        remove_unless_in_use(entry.path());
      }
    }
  }

  void fill(File& file, const Path& scratch_folder) const {
    ArrayWriter writer(file, scratch_folder, fingerprint_);
    write_(writer);
    writer.finish();
  }

  [[nodiscard]] std::shared_ptr<const ArrayFile> open_written(File file) const {
    auto opened = ArrayFile::open(std::move(file), fingerprint_, cache_.most_resident_bytes);
    if (!opened) throw Error("{}: it does not read back as it was written", path_.string());
    return opened;
  }

  const Cache& cache_;
  std::string name_;
  Path path_;
  std::uint64_t fingerprint_;
  const std::function<void(ArrayWriter&)>& write_;
  std::string damage_;  ///< Of the file that was found last.
};

/// Returns null and the reason if it fails. An error in the data itself goes through.
template <class Attempt>
std::pair<std::shared_ptr<const ArrayFile>, std::string> outcome_of(const Attempt& attempt) {
  try {
    return {attempt(), ""};
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

}  // namespace

Path Cache::default_folder() { return cache_folder() / "data"; }

std::shared_ptr<const ArrayFile> Cache::get(std::uint64_t name, std::uint64_t fingerprint,
                                            const std::function<void(ArrayWriter&)>& write,
                                            Warnings& warnings) const {
  Request request(*this, name, fingerprint, write);
  const auto [kept, reason] = outcome_of([&] { return request.from_folder(warnings); });
  if (kept) return kept;
  auto [temporary, next_reason] = outcome_of([&] { return request.from_scratch_file(); });
  warnings.push_back(fmt::format(
      "the tokenised data is {}, since the cache failed: {}; data.cache names another folder",
      temporary ? "in a temporary file" : fmt::format("in memory ({})", next_reason), reason));
  return std::move(temporary);
}

}  // namespace troupe::data
