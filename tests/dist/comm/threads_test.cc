#include "dist/comm/thread_transport.h"
#include "tests/dist/comm/conformance.h"
#include "tests/support/errors.h"

namespace troupe::test {

void on_all_ranks(const std::function<void(comm::Communicator&)>& body) {
  for (const int count : {1, 2, 3, 5}) {
    comm::run_on_threads(count, [&](comm::Transport& transport) {
      comm::Communicator ranks(transport);
      body(ranks);
    });
  }
}

namespace {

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
