#include "core/data/io/in_order.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace troupe::data {
namespace {

class OrderedTasks {
 public:
  OrderedTasks(Index count, Index most_ahead, const std::function<Commit(Index)>& work)
      : end_(count), most_ahead_(most_ahead), work_(work) {}

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return next_ >= end_ || next_ - due_ <= most_ahead_; });
      if (next_ >= end_) return;
      const Index task = next_++;
      Commit commit;
      attempt(task, lock, [&] { commit = work_(task); });
      finished_.emplace(task, std::move(commit));
      commit_what_is_due(lock);
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// Without the lock. A failure leaves only the tasks before it to do.
  void attempt(Index task, std::unique_lock<std::mutex>& lock, const std::function<void()>& body) {
    std::exception_ptr failure;
    lock.unlock();
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (!failure || task >= end_) return;
    end_ = task;
    failure_ = failure;
    changed_.notify_all();
  }

  /// The commit that runs has left `finished_`, so no other thread finds one that is due.
  void commit_what_is_due(std::unique_lock<std::mutex>& lock) {
    for (; due_ < end_ && finished_.contains(due_); ++due_, changed_.notify_all()) {
      Commit commit = std::move(finished_.extract(due_).mapped());
      if (commit) attempt(due_, lock, [&] { std::exchange(commit, {})(); });
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Index next_ = 0;
  Index due_ = 0;
  Index end_;
  Index most_ahead_;
  const std::function<Commit(Index)>& work_;
  std::map<Index, Commit> finished_;
  std::exception_ptr failure_;
};

}  // namespace

void run_in_order(Index count, int threads, Index most_ahead,
                  const std::function<Commit(Index task)>& work) {
  OrderedTasks tasks(count, most_ahead, work);
  {
    std::vector<std::jthread> others;
    while (std::ssize(others) + 1 < std::min<Index>(threads, count)) {
      others.emplace_back([&] { tasks.serve(); });
    }
    tasks.serve();
  }
  tasks.rethrow();
}

}  // namespace troupe::data
