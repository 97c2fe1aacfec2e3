#include "core/data/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/base/activity.h"
#include "core/base/environment.h"
#include "core/base/host.h"

namespace troupe::data {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kNameDigits = 16;
constexpr std::string_view kExtension = ".troupe-ids";
constexpr std::chrono::milliseconds kLockPollPeriod(10);
constexpr std::chrono::seconds kBeatPeriod(1);

void touch(const Path& file) { ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0); }

/// The right to make one file. Its holder touches the lock, to show those who wait that it runs.
class MakersLock {
 public:
  MakersLock(Path path, std::chrono::milliseconds patience)
      : path_(std::move(path)), file_(File::append(path_)) {
    fs::file_time_type last_beat;
    for (Clock::time_point heard = Clock::now(); !file_.try_lock(); note_progress()) {
      std::error_code ignored;  // Then there is no beat.
      const fs::file_time_type beat = fs::last_write_time(path_, ignored);
      if (std::exchange(last_beat, beat) != beat) heard = Clock::now();
      if (Clock::now() - heard > patience) {
        throw Error("{}: another process holds this lock, and does not run", path_.string());
      }
      std::this_thread::sleep_for(kLockPollPeriod);
    }
    touch(path_);  // Before anyone takes it for unused.
    heart_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      for (std::condition_variable_any timer; !stop.stop_requested();) {
        touch(path_);
        timer.wait_for(lock, stop, kBeatPeriod, [] { return false; });
      }
    });
  }

 private:
  Path path_;
  File file_;
  std::jthread heart_;
};

/// Also the locks, and the drafts of makers that were killed. The folder may hold other things.
void remove_unused(const Cache& cache) {
  constexpr std::chrono::hours kInUse(1);
  std::error_code ignored;  // They may be another user's, or gone already.
  std::vector<std::pair<fs::file_time_type::duration, Path>> by_age;
  for (fs::directory_iterator entry(cache.folder, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (entry->path().filename().string().find(kExtension) != kNameDigits) continue;
    const fs::file_time_type used = entry->last_write_time(ignored);
    if (!ignored) by_age.emplace_back(fs::file_time_type::clock::now() - used, entry->path());
  }
  std::ranges::sort(by_age);
  for (std::uintmax_t bytes = 0; const auto& [age, path] : by_age) {
    if (age < kInUse) continue;
    const std::uintmax_t size = fs::file_size(path, ignored);
    bytes += ignored ? 0 : size;
    if (age > cache.lifetime || (size > 0 && bytes > cache.most_idle_bytes)) {
      fs::remove(path, ignored);
    }
  }
}

/// One call of Cache::get.
class Request {
 public:
  Request(const Cache& cache, std::uint64_t name, std::uint64_t fingerprint,
          const std::function<void(ArrayWriter&)>& write)
      : cache_(cache),
        path_(cache.folder / fmt::format("{:0{}x}{}", name, kNameDigits, kExtension)),
        fingerprint_(fingerprint),
        write_(write) {}

  std::shared_ptr<const ArrayFile> from_folder(Warnings& warnings) {
    if (auto found = find()) return found;
    std::error_code ignored;  // Creating the lock will report it.
    if (fs::create_directories(cache_.folder, ignored)) {
      fs::permissions(cache_.folder, fs::perms::owner_all, ignored);  // It holds the user's data.
    }
    const MakersLock lock(path_.string() + ".lock", cache_.patience);
    if (auto found = find()) return found;
    if (!damage_.empty()) warnings.push_back(damage_ + ", so the data is tokenised again");
    fs::remove(path_, ignored);  // A job that has it open keeps it.
    remove_unused(cache_);

    FileReplacement draft(path_);
    // Opened now, so that it is this file even if another job replaces it at once.
    File written = reopen(FileReplacement::draft_of(path_));
    fill(draft.file(), cache_.folder);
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
    std::error_code ignored;
    if (!fs::exists(path_, ignored)) return nullptr;
    try {
      auto found = ArrayFile::open(File::open(path_), fingerprint_, cache_.most_resident_bytes);
      if (found) touch(path_);
      return found;
    } catch (const Error& error) {
      damage_ = error.what();
      return nullptr;
    }
  }

  /// A failure here is no fault of the user's input.
  static File reopen(const Path& path) {
    try {
      return File::open(path);
    } catch (const InputError& error) {
      throw Error("{}", error.what());
    }
  }

  void fill(File& file, const Path& scratch_folder) const {
    ArrayWriter writer(file, scratch_folder, fingerprint_);
    write_(writer);
    writer.finish();
  }

  [[nodiscard]] std::shared_ptr<const ArrayFile> open_written(File file) const {
    auto opened = ArrayFile::open(std::move(file), fingerprint_, cache_.most_resident_bytes);
    // Only where the file system has no locks.
    if (!opened) throw Error("{}: another process wrote it at the same time", path_.string());
    return opened;
  }

  const Cache& cache_;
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

Path Cache::default_folder() {
  const Path given = environment("XDG_CACHE_HOME").value_or("");
  return (given.is_absolute() ? given : Path(environment("HOME").value_or("/")) / ".cache") /
         "troupe/data";
}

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
