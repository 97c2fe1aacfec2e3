#include <gtest/gtest.h>

#include "core/base/environment.h"
#include "dist/comm/mpi_transport.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "tests/dist/comm/conformance.h"
#include "tests/support/device_under_test.h"

namespace troupe::test {
namespace {

/// With a plug-in named, each rank takes the GPU of its number.
struct Rank {
  explicit Rank(comm::Transport& transport)
      : ranks(transport),
        device(environment("TROUPE_CUDA_PLUGIN") ? make_cuda_device(transport.rank())
                                                 : make_cpu_device()) {
    ranks.set_timeout(std::chrono::minutes(1));
    fmt::print("tensors travel through {}\n", ranks.connect(*device));
  }

  comm::Communicator ranks;
  std::shared_ptr<Device> device;
};

Rank* self = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

std::shared_ptr<Device> device_under_test() { return self->device; }

void on_all_ranks(const std::function<void(comm::Communicator&)>& body) { body(self->ranks); }

}  // namespace troupe::test

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test.
  ::testing::InitGoogleTest(&argc, argv);
  int status = 0;
  troupe::comm::run_on_mpi([&](troupe::comm::Transport& transport) {
    troupe::test::Rank rank(transport);
    troupe::test::self = &rank;
    status = RUN_ALL_TESTS();
  });
  return status;
}
