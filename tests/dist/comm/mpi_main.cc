#include <gtest/gtest.h>

#include "dist/comm/mpi_transport.h"
#include "tests/dist/comm/conformance.h"

namespace troupe::test {
namespace {

comm::Transport* world = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

void on_all_ranks(const std::function<void(comm::Communicator&)>& body) {
  comm::Communicator ranks(*world);
  ranks.set_timeout(std::chrono::minutes(1));
  body(ranks);
}

}  // namespace troupe::test

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test.
  ::testing::InitGoogleTest(&argc, argv);
  int status = 0;
  troupe::comm::run_on_mpi([&](troupe::comm::Transport& transport) {
    troupe::test::world = &transport;
    status = RUN_ALL_TESTS();
  });
  return status;
}
