#include <atomic>

#include "dist/comm/thread_transport.h"
#include "tests/dist/comm/conformance.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {

void on_all_ranks(const std::function<void(comm::Communicator&)>& body) {
  for (const std::vector<int>& hosts : std::vector<std::vector<int>>{
           {0}, {0, 0}, {0, 0, 0}, {0, 1, 2, 3, 4}, {0, 0, 0, 1, 2, 2}, {0, 1, 0, 1, 0, 1, 0, 1}}) {
    comm::run_on_threads(hosts, [&](comm::Transport& transport) {
      comm::Communicator ranks(transport);
      body(ranks);
    });
  }
}

namespace {

/// Counts what a rank sends to other hosts.
class CountingTransport final : public comm::Transport {
 public:
  explicit CountingTransport(comm::Transport& inner) : inner_(inner) {}

  [[nodiscard]] int rank() const override { return inner_.rank(); }
  [[nodiscard]] int size() const override { return inner_.size(); }
  [[nodiscard]] int host_of(int rank) const override { return inner_.host_of(rank); }
  std::optional<int> transfer(std::span<const comm::Send> sends,
                              std::span<const comm::Receive> receives,
                              comm::Deadline deadline) override {
    for (const comm::Send& send : sends) {
      if (host_of(send.peer) == host_of(rank())) continue;
      ++messages;
      bytes += std::ssize(send.bytes);
    }
    return inner_.transfer(sends, receives, deadline);
  }

  Index messages = 0;
  Index bytes = 0;

 private:
  comm::Transport& inner_;
};

/// The messages and the bytes that cross between 4 hosts of 3 ranks, which are dealt out in turn.
std::pair<Index, Index> traffic_of(const std::function<void(comm::Communicator&, Stream&)>& body) {
  std::atomic<Index> messages = 0;
  std::atomic<Index> bytes = 0;
  comm::run_on_threads(std::vector{0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3},
                       [&](comm::Transport& inner) {
                         CountingTransport transport(inner);
                         comm::Communicator ranks(transport);
                         const Workbench bench;
                         body(ranks, *bench.stream);
                         messages += transport.messages;
                         bytes += transport.bytes;
                       });
  return {messages, bytes};
}

TEST(Hosts, ExchangeOneMessageForEachPair) {
  const auto all_to_all = [](comm::Communicator& ranks, Stream& stream) {
    const Numbers out(5000);
    std::vector<Numbers> in(ranks.size(), out);
    comm::Round round;
    for (int peer = 0; peer < ranks.size(); ++peer) {
      round.send(peer, std::span(out));
      round.receive(peer, std::span(in[peer]));
    }
    ranks.run_by_hosts(std::move(round), stream, "a test");
  };
  EXPECT_EQ(traffic_of(all_to_all), std::pair(Index{4} * 3, Index{12} * 9 * 5000 * 8));
}

TEST(Hosts, AddTheirOwnTermsBeforeAnyCrossesALink) {
  const auto sum = [](comm::Communicator& ranks, Stream& stream) {
    ranks.set_sum_order(comm::SumOrder::kAny);
    ranks.allreduce(Tensor::zeros(stream, DType::kFloat32, 1, 1200).view(), stream, "a test");
  };
  EXPECT_EQ(traffic_of(sum).second, 2 * 1200 * 4 * (4 - 1));
}

TEST(Threads, ARankThatNeverComesIsNamedAtTheDeadline) {
  const auto job = [](comm::Transport& transport) {
    comm::Communicator ranks(transport);
    ranks.set_timeout(std::chrono::milliseconds(10));
    if (ranks.rank() == 0) ranks.agree("the start", [] {});
  };
  EXPECT_EQ(error_of<Error>([&] { comm::run_on_threads(2, job); }),
            "gave up after waiting 0.01 s for rank 1, over the start");
}

TEST(Threads, ARankThatFailsEndsTheOthersWithoutADeadline) {
  const auto job = [](comm::Transport& transport) {
    if (transport.rank() == 2) throw InputError("the cause");
    comm::Communicator(transport).agree("the start", [] {});
  };
  EXPECT_EQ(error_of([&] { comm::run_on_threads(3, job); }), "the cause");
}

}  // namespace
}  // namespace troupe::test
