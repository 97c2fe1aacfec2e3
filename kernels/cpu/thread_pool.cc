#include "kernels/cpu/thread_pool.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/base/error.h"

namespace troupe::cpu {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(300);

bool& are_denormals_flushed() {
  thread_local bool are_flushed = false;
  return are_flushed;
}

/// Most waits are shorter than a call of the system. In a longer one, the thread that is waited for
/// may need this core.
template <class Condition>
void spin_until(const Condition& is_met) {
  constexpr int kEagerTries = 200;
  for (int tries = 0; !is_met(); tries = std::min(tries + 1, kEagerTries)) {
    if (tries == kEagerTries) std::this_thread::yield();
#ifdef __SSE2__
    _mm_pause();
#endif
  }
}

/// The forks between this process and the ancestor that first asked.
int forks_so_far() {
  static std::atomic<int> forks = ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace

DenormalsFlushed::DenormalsFlushed() {
#ifdef __SSE2__
  constexpr unsigned kFlushToZero = 1U << 15;
  constexpr unsigned kDenormalsAreZero = 1U << 6;
  if (std::exchange(are_denormals_flushed(), true)) return;
  _mm_setcsr(mode_before_.emplace(_mm_getcsr()) | kFlushToZero | kDenormalsAreZero);
#endif
}

DenormalsFlushed::~DenormalsFlushed() {
  if (!mode_before_) return;
  are_denormals_flushed() = false;
#ifdef __SSE2__
  _mm_setcsr(*mode_before_);
#endif
}

ThreadPool::ThreadPool(int threads)
    : threads_(std::max(threads, 1)), forks_before_(forks_so_far()) {
  try {
    for (int part = 1; part < threads; ++part) {
      helpers_->threads.emplace_back([this, &all = *helpers_, part] { help(all, part); });
    }
  } catch (const std::system_error& error) {
    publish({});  // Or joining those that did start would take for ever.
    throw Error("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  // A child would wait for ever for threads that it does not have.
  forks_so_far() == forks_before_ ? publish({}) : void(helpers_.release());
}

void ThreadPool::Loop::run_part(Index part) const {
  if (part >= parts) return;
  const DenormalsFlushed flushed;
  parts == 1 ? call(context, 0, count)
             : call(context, count * part / parts, count * (part + 1) / parts);
}

void ThreadPool::run(Loop loop, Index item_cost) {
  const Index parts =
      std::min({Index{threads()}, loop.count, loop.count * item_cost / kLeastCostOfPart});
  std::unique_lock lock(in_use_, std::defer_lock);
  if (parts <= 1 || forks_so_far() != forks_before_ || !lock.try_lock()) return loop.run_part(0);

  loop.parts = parts;
  publish(loop);
  loop.run_part(0);
  spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
}

void ThreadPool::publish(const Loop& loop) {
  loop_ = loop;
  unfinished_.store(threads() - 1, std::memory_order_relaxed);
  {
    const std::scoped_lock lock(helpers_->sleep);
    generation_.fetch_add(1, std::memory_order_release);
  }
  helpers_->wake.notify_all();
}

void ThreadPool::help(Helpers& helpers, Index part) {
  for (std::uint64_t done = 0;; ++done) {
    const auto has_work = [&] { return generation_.load(std::memory_order_acquire) != done; };
    const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;
    spin_until([&] { return has_work() || std::chrono::steady_clock::now() >= bedtime; });
    if (!has_work()) {
      std::unique_lock lock(helpers.sleep);
      helpers.wake.wait(lock, has_work);
    }
    if (loop_.call == nullptr) return;
    loop_.run_part(part);
    unfinished_.fetch_sub(1, std::memory_order_release);
  }
}

}  // namespace troupe::cpu
