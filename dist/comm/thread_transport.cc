#include "dist/comm/thread_transport.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/error.h"

namespace troupe::comm {
namespace {

using Parcels = std::deque<std::vector<std::byte>>;

/// What the ranks share.
struct Hub {
  explicit Hub(int ranks) : has_failed(ranks) {}

  void fail(int rank, const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex);
    if (!first_failure) first_failure = error;
    has_failed[rank] = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::pair<int, int>, Parcels> parcels;  ///< By sender and receiver.
  std::vector<bool> has_failed;
  std::exception_ptr first_failure;
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Hub& hub, int rank, std::span<const int> hosts)
      : hub_(hub), rank_(rank), hosts_(hosts) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return static_cast<int>(hosts_.size()); }
  [[nodiscard]] int host_of(int rank) const override { return hosts_[rank]; }

  std::optional<int> transfer(std::span<const Send> sends, std::span<const Receive> receives,
                              Deadline deadline) override {
    std::unique_lock lock(hub_.mutex);
    for (const auto& [peer, bytes] : sends) {
      hub_.parcels[{rank_, peer}].emplace_back(bytes.begin(), bytes.end());
    }
    hub_.changed.notify_all();

    for (const Receive& receive : receives) {
      Parcels& waiting = hub_.parcels[{receive.peer, rank_}];
      const auto is_settled = [&] { return !waiting.empty() || hub_.has_failed[receive.peer]; };
      if (!hub_.changed.wait_until(lock, deadline, is_settled)) return receive.peer;
      if (waiting.empty()) throw Error("rank {} has failed", receive.peer);
      if (waiting.front().size() != receive.bytes.size()) {
        throw Error("rank {} sent a message of another size than was expected", receive.peer);
      }
      std::ranges::copy(waiting.front(), receive.bytes.begin());
      waiting.pop_front();
    }
    return std::nullopt;
  }

 private:
  Hub& hub_;
  int rank_;
  std::span<const int> hosts_;
};

}  // namespace

void run_on_threads(int ranks, const std::function<void(Transport&)>& body) {
  run_on_threads(std::vector<int>(ranks), body);
}

void run_on_threads(std::span<const int> hosts, const std::function<void(Transport&)>& body) {
  const auto ranks = static_cast<int>(hosts.size());
  Hub hub(ranks);
  const auto run_rank = [&](int rank) {
    try {
      ThreadTransport transport(hub, rank, hosts);
      body(transport);
    } catch (...) {
      hub.fail(rank, std::current_exception());
    }
  };
  {
    std::vector<std::jthread> others;
    for (int rank = 1; rank < ranks; ++rank) others.emplace_back(run_rank, rank);
    run_rank(0);
  }
  if (hub.first_failure) std::rethrow_exception(hub.first_failure);
}

}  // namespace troupe::comm
