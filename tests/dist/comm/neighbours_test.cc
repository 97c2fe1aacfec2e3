#include "dist/comm/communicator.h"
#include "dist/comm/shared_heap.h"
#include "dist/comm/thread_transport.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using comm::SharedHeap;

/// Counts what it carries.
class Metered final : public comm::Transport {
 public:
  explicit Metered(Transport& inner) : inner_(inner) {}

  [[nodiscard]] int rank() const override { return inner_.rank(); }
  [[nodiscard]] int size() const override { return inner_.size(); }
  std::optional<int> transfer(std::span<const comm::Send> sends,
                              std::span<const comm::Receive> receives,
                              comm::Deadline deadline) override {
    for (const comm::Send& send : sends) bytes += std::ssize(send.bytes);
    return inner_.transfer(sends, receives, deadline);
  }

  Index bytes = 0;

 private:
  Transport& inner_;
};

TEST(SharedHeap, IsOpenedOnlyByItsOwnAddress) {
  const std::unique_ptr<SharedHeap> heap = SharedHeap::create();
  if (!heap) GTEST_SKIP() << "this process may not share memory";
  const Memory first = heap->allocate(1);
  const Memory second = heap->allocate(10);
  second.get()[9] = std::byte{42};
  const std::unique_ptr<SharedHeap> other = SharedHeap::open(heap->address());
  ASSERT_NE(other, nullptr);
  EXPECT_EQ(other->bytes_at(heap->offset_of(second.get()).value_or(-1), 10).back(), std::byte{42});
  EXPECT_THAT(error_of<Error>([&] { std::ignore = other->bytes_at(-1, 1); }), HasSubstr("outside"));

  const std::byte elsewhere{};
  EXPECT_EQ(heap->offset_of(&elsewhere), std::nullopt);
  EXPECT_EQ(SharedHeap::open("another-" + heap->address()), nullptr);
  EXPECT_EQ(SharedHeap::open(heap->address() + "0"), nullptr);
  EXPECT_EQ(SharedHeap::open(""), nullptr);
}

TEST(Neighbours, ReadLongMessagesWhereTheyLieAndGetTheOthersWhole) {
  if (!SharedHeap::create()) GTEST_SKIP() << "this process may not share memory";
  constexpr Index kLong = 5000;
  comm::run_on_threads(3, [](comm::Transport& transport) {
    const Workbench bench;
    Metered metered(transport);
    comm::Communicator ranks(metered);
    ranks.connect(*bench.device);
    EXPECT_TRUE(ranks.are_all_neighbours());

    // Shared and private memory, and long and short messages, in turn.
    const auto size_of_message = [](int number) { return number % 3 == 2 ? 7 : kLong; };
    std::vector<Tensor> sent;
    std::vector<Tensor> received;
    comm::Round round;
    const int next = (ranks.rank() + 1) % 3;
    const int before = (ranks.rank() + 2) % 3;
    for (int number = 0; number < 6; ++number) {
      const Index size = size_of_message(number);
      Device& device = number % 2 == 0 ? ranks.memory_for_sending(*bench.device) : *bench.device;
      const View out = sent.emplace_back(device, bench.dtype, 1, size).view();
      write_values(*bench.stream, random_numbers(size, 10 * ranks.rank() + number), out);
      round.send(next, out);
      round.receive(before, received.emplace_back(*bench.device, bench.dtype, 1, size).view());
    }
    metered.bytes = 0;
    const Index counted = ranks.bytes_sent();
    ranks.run(std::move(round), *bench.stream, "a test");
    sent.clear();  // A message is its sender's again once the round is over.
    for (int number = 0; number < 6; ++number) {
      EXPECT_EQ(read_values(*bench.stream, received[number].view()),
                random_numbers(size_of_message(number), 10 * before + number));
    }
    constexpr Index kLongBytes = kLong * sizeof(double);
    EXPECT_EQ(metered.bytes / kLongBytes, 2);
    EXPECT_EQ((ranks.bytes_sent() - counted) / kLongBytes, 4);
  });
}

}  // namespace
}  // namespace troupe::test
