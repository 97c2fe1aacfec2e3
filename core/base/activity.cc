#include "core/base/activity.h"

#include <fmt/ranges.h>
#include <pthread.h>

#include <ctime>
#include <mutex>
#include <utility>
#include <vector>

namespace troupe {
namespace {

struct Thread;

struct Process {
  std::mutex mutex;  ///< Also for the threads' activities.
  std::vector<const Thread*> threads;
  std::optional<Index> step;
  std::uint64_t progress = 0;
};

Process& process() {
  static Process only;
  // A child must not inherit the mutex from a thread that it does not have.
  const auto unlock = [] { only.mutex.unlock(); };
  [[maybe_unused]] static const int once =
      ::pthread_atfork([] { only.mutex.lock(); }, unlock, unlock);
  return only;
}

struct Thread {
  Thread() {
    ::pthread_getcpuclockid(::pthread_self(), &clock);
    const std::scoped_lock lock(process().mutex);
    process().threads.push_back(this);
  }
  Thread(Thread&&) = delete;
  ~Thread() {
    const std::scoped_lock lock(process().mutex);
    std::erase(process().threads, this);
  }

  [[nodiscard]] std::uint64_t nanoseconds_used() const {
    timespec used{};
    ::clock_gettime(clock, &used);
    return used.tv_sec * 1'000'000'000 + used.tv_nsec;
  }

  clockid_t clock{};
  Activity* innermost = nullptr;
};

Thread& this_thread() {
  thread_local Thread thread;
  return thread;
}

}  // namespace

Activity::Activity(std::string_view what, Kind kind)
    : what_(what),
      kind_(kind),
      span_(kind == Kind::kWait ? profile::Category::kWait : profile::Category::kWork, what) {
  Thread& thread = this_thread();
  const std::scoped_lock lock(process().mutex);
  outer_ = std::exchange(thread.innermost, this);
}

Activity::~Activity() {
  // A progress bar is redrawn in a stalled job too.
  if (kind_ != Kind::kTrusted) note_progress();
  Thread& thread = this_thread();
  const std::scoped_lock lock(process().mutex);
  thread.innermost = outer_;
}

void note_awaited(int rank) {
  Activity* wait = this_thread().innermost;
  const std::scoped_lock lock(process().mutex);
  if (wait != nullptr) wait->awaited_ = rank;
}

void note_step(Index step) {
  const std::scoped_lock lock(process().mutex);
  process().step = step;
}

Vitals Vitals::take() {
  const std::scoped_lock lock(process().mutex);
  if (detail::has_progressed.exchange(false)) ++process().progress;
  Vitals vitals{process().step, process().progress};
  std::vector<std::string> phrases;
  std::size_t waits = 0;
  for (const Thread* thread : process().threads) {
    const Activity* activity = thread->innermost;
    if (activity == nullptr) continue;
    if (activity->kind_ == Activity::Kind::kWork) vitals.effort += thread->nanoseconds_used();
    if (activity->kind_ == Activity::Kind::kTrusted) note_progress();
    if (activity->kind_ != Activity::Kind::kWait) {
      phrases.push_back(fmt::format("busy with {}", activity->what_));
      continue;
    }
    ++waits;
    const std::string whom =
        activity->awaited_ ? fmt::format("rank {}", *activity->awaited_) : "the other ranks";
    phrases.push_back(fmt::format("waiting for {} over {}", whom, activity->what_));
  }
  vitals.only_waits = waits > 0 && waits == phrases.size();
  vitals.doing =
      phrases.empty() ? "between two tasks" : fmt::format("{}", fmt::join(phrases, " and "));
  return vitals;
}

}  // namespace troupe
