#include "core/data/io/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "core/base/cache_folder.h"
#include "core/base/checksum.h"
#include "core/base/file_lock.h"
#include "core/base/host.h"
#include "core/base/random.h"
#include "core/data/io/in_order.h"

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

void make_private_folder(const Path& folder) {
  std::error_code ignored;  // Creating a lock will report it.
  if (fs::create_directories(folder, ignored)) {
    fs::permissions(folder, fs::perms::owner_all, ignored);  // It holds the user's data.
  }
}

FileLock lock_for(const Cache& cache, const Path& file) {
  return {file.string() + ".lock",
          {.while_it_runs = Seconds::max(), .while_it_is_silent = cache.patience}};
}

/// Null if there is none. Then `damage` says what was wrong with any that was there.
BlockFilePtr find_file(const Path& path, std::uint64_t fingerprint, std::string& damage) {
  damage.clear();
  if (!revalidate(path)) return nullptr;
  try {
    auto found = std::make_shared<const BlockFile>(open_to_keep(path), fingerprint);
    touch(path);
    return found;
  } catch (const Error& error) {
    damage = error.what();
    return nullptr;
  }
}

BlockFilePtr make_file(const Path& path, std::uint64_t fingerprint, const FileLock& lock,
                       const Workshop::Write& write) {
  FileReplacement draft(path);
  const File kept = open_to_keep(draft.draft());
  BlockWriter writer(&draft.file(), fingerprint);
  write(writer);
  writer.finish();
  std::string damage;
  // A maker that took the lock over may be done, and have readers.
  if (auto found = lock.is_still_mine() ? nullptr : find_file(path, fingerprint, damage)) {
    return found;
  }
  // It is not synced: the checksums will find what a power cut does to it.
  draft.commit();
  if (auto made = find_file(path, fingerprint, damage)) return made;
  throw Error("{}: it does not read back as it was written", path.string());
}

/// One call of Cache::get.
class Request {
 public:
  Request(const Cache& cache, std::uint64_t name, std::uint64_t fingerprint, const Recipe& recipe)
      : cache_(cache),
        name_(fmt::format("{:0{}x}", name, kNameDigits)),
        file_name_(fmt::format("{}-{:0{}x}{}", name_, fingerprint, kNameDigits, kExtension)),
        fingerprint_(fingerprint),
        recipe_(recipe) {}

  [[nodiscard]] BlockFilePtr from_folder(std::vector<std::string>& warnings) const {
    const Path path = cache_.folder / file_name_;
    std::string damage;
    if (auto found = find_file(path, fingerprint_, damage)) return found;
    if (!damage.empty()) {
      warnings.push_back(damage + ", so the data is prepared again");
      remove_unless_in_use(path);
    }
    make_private_folder(cache_.folder);
    remove_superseded();
    remove_unused(cache_);

    const Workshop workshop = shared_workshop();
    if (recipe_.help) recipe_.help(workshop);
    const FileLock lock = lock_for(cache_, cache_.folder / fmt::format("{}{}", name_, kExtension));
    BlockFilePtr file = find_file(path, fingerprint_, damage);
    if (!file) file = make_file(path, fingerprint_, lock, make_in(workshop));
    workshop.clear();
    return file;
  }

  [[nodiscard]] BlockFilePtr from(const Workshop& own) const {
    return own.get(fingerprint_, make_in(own));
  }

  [[nodiscard]] Workshop shared_workshop() const { return {cache_, cache_.folder / file_name_}; }

 private:
  [[nodiscard]] Workshop::Write make_in(const Workshop& workshop) const {
    return [&](BlockWriter& writer) { recipe_.make(workshop, writer); };
  }

  /// What was made from these files as they were before.
  void remove_superseded() const {
    for (const fs::directory_entry& entry : entries_of(cache_)) {
      const std::string file = entry.path().filename();
      if (file.starts_with(name_ + '-') && !file.starts_with(file_name_)) {
        remove_unless_in_use(entry.path());
      }
    }
  }

  const Cache& cache_;
  std::string name_;
  std::string file_name_;
  std::uint64_t fingerprint_;
  const Recipe& recipe_;
};

/// Returns null and the reason if it fails. An error in the data itself goes through.
template <class Attempt>
std::pair<BlockFilePtr, std::string> outcome_of(const Attempt& attempt) {
  try {
    return {attempt(), ""};
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

/// A file as its inode describes it.
struct FileState {
  std::uint64_t stamp = 0;  ///< Every write changes it, once the file has settled.
  bool has_settled = false;
};

FileState state_of(const Path& file, std::chrono::milliseconds settling_time) {
  using std::chrono::nanoseconds;
  struct statx found{};
  if (::statx(AT_FDCWD, file.c_str(), AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found) != 0) {
    return {};  // Opening the file will report it.
  }
  const auto since_1970 = [](statx_timestamp time) {
    return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
  };
  // A program can set the time of modification back, but not the time of the inode's change.
  const nanoseconds changed = since_1970(found.stx_ctime);
  const RandomKey stamp = RandomKey(found.stx_ino)
                              .with(found.stx_size)
                              .with(since_1970(found.stx_mtime).count())
                              .with(changed.count());
  return {stamp.with(fs::absolute(file).string()).bits(),
          std::chrono::system_clock::now().time_since_epoch() - changed >= settling_time};
}

/// A part of a file, so that the threads can share the hashing of a single large one.
struct FileRange {
  static constexpr std::int64_t kBytes = 32 << 20;

  std::size_t file = 0;
  std::int64_t begin = 0;
  std::int64_t size = 0;
};

/// The hashes of some files, by their stamps. A damaged entry at worst costs a preparation.
class HashMemo {
 public:
  explicit HashMemo(Path path) : path_(std::move(path)) {}

  void load() {
    try {
      if (!revalidate(path_)) return;
      const std::string bytes = read_file(path_);
      for (ByteReader reader(bytes); reader.left() > 0;) {
        const auto stamp = reader.fixed<std::uint64_t>();
        known_[stamp] = reader.fixed<std::uint64_t>();
      }
      touch(path_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the files are then read.
    }
  }

  [[nodiscard]] std::optional<std::uint64_t> find(const FileState& state) const {
    const auto found = known_.find(state.stamp);
    return found == known_.end() ? std::nullopt : std::optional(found->second);
  }

  void save(std::span<const FileState> states, std::span<const std::uint64_t> hashes) const {
    std::string bytes;
    for (std::size_t at = 0; at < states.size(); ++at) {
      if (states[at].has_settled) put_fixed(std::array{states[at].stamp, hashes[at]}, bytes);
    }
    try {
      if (!bytes.empty()) replace_file(path_, bytes, Durability::kCached);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start reads them again.
    }
  }

 private:
  Path path_;
  std::map<std::uint64_t, std::uint64_t> known_;
};

}  // namespace

Path Workshop::path_of(std::uint64_t key) const {
  return fmt::format("{}.{:0{}x}", product_.string(), key, kNameDigits);
}

BlockFilePtr Workshop::get(std::uint64_t key, const Write& write) const {
  if (cache_ != nullptr) {
    const Path path = path_of(key);
    std::string damage;
    if (auto found = find_file(path, key, damage)) return found;
    const FileLock lock = lock_for(*cache_, path);
    if (auto found = find_file(path, key, damage)) return found;
    return make_file(path, key, lock, write);
  }
  std::optional<File> file;
  if (!scratch_folder_.empty()) file.emplace(File::scratch(scratch_folder_));
  BlockWriter writer(file ? &*file : nullptr, key);
  write(writer);
  std::string bytes = writer.finish();
  return file ? std::make_shared<const BlockFile>(std::move(*file), key)
              : std::make_shared<const BlockFile>(std::move(bytes), key);
}

// The file of a lock stays until the product is there, so it tells that someone has begun.
void Workshop::contribute(std::uint64_t key, const Write& write) const {
  if (cache_ == nullptr || revalidate(path_of(key).string() + ".lock") || revalidate(product_)) {
    return;
  }
  try {
    const FileLock lock(path_of(key).string() + ".lock", {.while_it_is_silent = cache_->patience});
    if (!revalidate(path_of(key))) make_file(path_of(key), key, lock, write);
  } catch (const FileLock::Held&) {  // NOLINT(bugprone-empty-catch): another was a little faster.
  }
}

void Workshop::clear() const {
  if (cache_ == nullptr) return;
  for (const fs::directory_entry& entry : entries_of(*cache_)) {
    if (entry.path().filename().string().starts_with(product_.filename().string() + '.')) {
      remove_unless_in_use(entry.path());
    }
  }
}

Path Cache::default_folder() { return cache_folder() / "data"; }

BlockFilePtr Cache::get(std::uint64_t name, std::uint64_t fingerprint, const Recipe& recipe,
                        std::vector<std::string>& warnings) const {
  const Request request(*this, name, fingerprint, recipe);
  const auto [kept, reason] = outcome_of([&] { return request.from_folder(warnings); });
  if (kept) return kept;
  request.shared_workshop().clear();
  const auto [temporary, next_reason] =
      outcome_of([&] { return request.from(Workshop(temporary_folder())); });
  warnings.push_back(fmt::format(
      "the prepared data is {}, since the cache failed: {}; data.cache names another folder",
      temporary ? "in a temporary file" : fmt::format("in memory ({})", next_reason), reason));
  return temporary ? temporary : request.from(Workshop());
}

std::uint64_t Cache::hash_content(std::span<const Path> files, int threads) const {
  RandomKey name;
  std::vector<FileState> states;
  for (const Path& file : files) {
    name = name.with(fs::absolute(file).string());
    states.push_back(state_of(file, settling_time));
  }
  const Path path = folder / fmt::format("{:0{}x}{}.hashes", name.bits(), kNameDigits, kExtension);
  HashMemo memo(path);
  memo.load();
  const auto is_known = [&](const FileState& state) { return memo.find(state).has_value(); };

  // Of ranks that start together, one reads the files.
  std::unique_ptr<const FileLock> lock;
  if (std::ranges::any_of(states, [&](auto& one) { return one.has_settled && !is_known(one); })) {
    try {
      make_private_folder(folder);
      lock.reset(new FileLock(lock_for(*this, path)));  // NOLINT(modernize-make-unique): no move.
      memo.load();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `get` will report the folder.
    }
  }
  std::vector<std::uint64_t> hashes(files.size());
  std::vector<FileRange> ranges;
  for (std::size_t at = 0; at < files.size(); ++at) {
    if (const auto known = memo.find(states[at])) {
      hashes[at] = *known;
      continue;
    }
    const std::int64_t size = File::open(files[at]).size();
    for (std::int64_t begin = 0; begin < size; begin += FileRange::kBytes) {
      ranges.push_back({at, begin, std::min(FileRange::kBytes, size - begin)});
    }
  }
  run_in_order(std::ssize(ranges), threads, std::ssize(ranges), [&](Index at) -> Commit {
    const FileRange& one = ranges[at];
    const std::uint64_t hash = checksum_of(File::open(files[one.file]), one.begin, one.size);
    return [&whole = hashes[one.file], hash] { whole = RandomKey(whole).with(hash).bits(); };
  });
  if (lock && !std::ranges::all_of(states, is_known)) memo.save(states, hashes);
  return hash_text(bytes_of<std::uint64_t>(hashes));
}

}  // namespace troupe::data
