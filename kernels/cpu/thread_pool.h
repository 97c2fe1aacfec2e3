#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/dtype.h"

namespace troupe::cpu {

/// Decaying moments and vanishing gradients reach denormals, which many x86 cores take a hundred
/// times longer over. While this lives, its thread takes them as zeros.
class DenormalsFlushed {
 public:
  DenormalsFlushed();
  DenormalsFlushed(DenormalsFlushed&&) = delete;
  ~DenormalsFlushed();

 private:
  std::optional<unsigned> mode_before_;  ///< Nothing, inside another.
};

/// Splits a kernel's loop over threads. A time step of a recurrent layer takes microseconds, so
/// helpers spin for a while after each loop before they go to sleep. In a process that was forked
/// after it was made, there are no helpers.
class ThreadPool {
 public:
  /// Below this much work for each thread, handing it over costs more than it saves.
  static constexpr Index kLeastCostOfPart = 8192;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(ThreadPool&&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return threads_; }

  /// Calls body(begin, end) on ranges that cover [0, count), with denormals flushed to zero.
  /// `item_cost` is about the elements that one item touches. The caller does all of it if the loop
  /// is short or the pool is busy, so results must not depend on the ranges. `body` must not throw.
  template <class Body>
  void for_ranges(Index count, Index item_cost, const Body& body) {
    run({.call = [](const void* context, Index begin,
                    Index end) { (*static_cast<const Body*>(context))(begin, end); },
         .context = &body,
         .count = count},
        item_cost);
  }

 private:
  struct Loop {
    void (*call)(const void* context, Index begin, Index end) = nullptr;
    const void* context = nullptr;
    Index count = 0;
    Index parts = 1;

    void run_part(Index part) const;
  };

  struct Helpers {
    std::mutex sleep;
    std::condition_variable wake;
    std::vector<std::jthread> threads;
  };

  void run(Loop loop, Index item_cost);
  void publish(const Loop& loop);
  void help(Helpers& helpers, Index part);

  int threads_;
  int forks_before_;
  std::mutex in_use_;
  Loop loop_;  ///< Written only while no helper is unfinished. Without `call`, it means stop.
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::unique_ptr<Helpers> helpers_ = std::make_unique<Helpers>();
};

}  // namespace troupe::cpu
