#include "core/base/file_lock.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <sstream>
#include <utility>

#include "core/base/activity.h"
#include "core/base/host.h"

namespace troupe {
namespace {

constexpr Seconds kTouchPeriod(0.5);
// Some file systems keep times to a second or two.
constexpr Seconds kTimeToShowLife(2.5);
// The pauses grow, since many ranks may be asking one file server.
constexpr Seconds kShortestPause(0.002);
constexpr Seconds kLongestPause(0.25);
constexpr double kPauseGrowth = 1.25;
constexpr std::int64_t kLongestSignature = 512;

std::string signature_in(const File& file) {
  try {
    std::string text(std::min(file.size(), kLongestSignature), '\0');
    file.read_at(0, std::as_writable_bytes(std::span(text)));
    return text;
  } catch (const Error&) {
    return "";  // Its holder has just emptied it.
  }
}

struct LockHolder {
  explicit LockHolder(const File& file) { std::istringstream(signature_in(file)) >> pid >> host; }

  [[nodiscard]] bool is_elsewhere() const { return pid > 0 && host != host_name(); }
  [[nodiscard]] bool has_ended() const {
    return pid <= 0 || (!is_elsewhere() && ::kill(pid, 0) != 0 && errno == ESRCH);
  }

  pid_t pid = 0;  ///< 0 if the file names none.
  std::string host;
};

File wait_for_lock(const Path& path, FileLock::Patience patience) {
  // These add up the pauses, so a file server that hangs for all does not look like a silence.
  Seconds waited{};
  Seconds silence{};
  std::optional<FileStamp> last_seen;
  bool has_shown_life = false;
  for (Seconds pause = kShortestPause;; pause = std::min(kPauseGrowth * pause, kLongestPause)) {
    revalidate(path);
    File file = File::open_or_create(path);
    const bool is_granted = file.try_lock(File::Lock::kExclusive);
    const LockHolder holder(file);
    if (const FileStamp now = file.stamp(); std::exchange(last_seen, now).value_or(now) != now) {
      has_shown_life = true;
      silence = {};
    }
    if (is_granted && (holder.has_ended() || silence >= kTimeToShowLife)) return file;

    const bool is_silent = !is_granted && silence >= patience.while_it_is_silent;
    const bool is_running = has_shown_life || (!is_granted && !holder.is_elsewhere());
    if (is_silent && holder.is_elsewhere()) {
      // Its lock stays with the old file. Another waiter may have made a new one already.
      if (file.is_at(path)) std::filesystem::remove(path);
      last_seen.reset();
      silence = {};
    } else if (is_silent || (is_running && waited >= patience.while_it_runs)) {
      throw FileLock::Held(
          "{}: another process holds this lock{}{}", path.string(),
          holder.pid > 0 ? fmt::format(" (pid {} on {})", holder.pid, holder.host) : "",
          is_silent ? ", and does not run" : "");
    }
    std::this_thread::sleep_for(pause);
    waited += pause;
    silence += pause;
    note_progress();
  }
}

/// Returns what the file then says. On a full disk that is nothing, and `flock` has to do.
std::string sign_lock(File& file) {
  try {
    file.resize(0);
    file.write(fmt::format("{} {} {}\n", ::getpid(), host_name(), random_word()));
    file.sync();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return signature_in(file);
}

}  // namespace

FileLock::FileLock(Path path, Patience patience)
    : path_(std::move(path)),
      file_(wait_for_lock(path_, patience)),
      signature_(sign_lock(file_)),
      heartbeat_([this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        for (std::condition_variable_any timer; !stop.stop_requested();) {
          file_.touch();
          timer.wait_for(lock, stop, kTouchPeriod, [] { return false; });
        }
      }) {}

FileLock::~FileLock() {
  heartbeat_ = {};
  try {
    if (is_still_mine()) file_.resize(0);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next waits a little.
  }
}

// A file that is gone, as when its folder was moved, is nobody else's.
bool FileLock::is_still_mine() const {
  return !revalidate(path_) || (file_.is_at(path_) && signature_in(file_) == signature_);
}

}  // namespace troupe
