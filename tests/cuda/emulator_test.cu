// Planted faults, each beside the same code without the fault.

#include <cmath>
#include <cstdlib>

#include "kernels/cuda/gpus.h"
#include "kernels/cuda/launch.cuh"
#include "tests/cuda/emulator/emulator.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using emulator::ThreadOrder;

__global__ void write_at(float* values, Index at) { values[at] = 1; }

/// Two warps. The one that starts at `writer` hands a value to the other.
__global__ void hand_over(float* out, float value, unsigned writer, bool has_barrier) {
  __shared__ float handed;
  if (threadIdx.x == writer) handed = value;
  if (has_barrier) __syncthreads();
  if (threadIdx.x == (writer ^ 32U)) *out = handed;
}

__global__ void meet_in_part(unsigned arriving) {
  if (threadIdx.x < arriving) __syncthreads();
}

class Emulator : public ::testing::Test {
 protected:
  Emulator() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  ~Emulator() override { emulator::set_thread_order(ThreadOrder::kEachInTurn); }

  template <class... Parameters>
  void run(void (*kernel)(Parameters...), unsigned threads,
           std::type_identity_t<Parameters>... arguments) {
    cuda::launch(static_cast<cuda::CudaStream&>(*stream), kernel, {1, threads}, arguments...);
    stream->synchronize();
  }

  float* data() { return values.view().row<float>(0); }

  std::unique_ptr<Device> gpu = make_cuda_device(1);
  std::unique_ptr<Stream> stream = gpu->create_stream();
  Tensor values{*gpu, DType::kFloat32, 1, 64};
};

TEST_F(Emulator, CatchesAWriteOutOfBounds) {
  run(write_at, 1, data(), 63);
  EXPECT_DEATH(run(write_at, 1, data(), 64), "wrote out of bounds");
  EXPECT_DEATH(run(write_at, 1, data(), -1), "wrote out of bounds");
  EXPECT_DEATH(run(write_at, 1, data(), 10000), "");
}

TEST_F(Emulator, CatchesAMissingBarrierInOneOrderOrAnother) {
  float value = 0;
  const auto is_right = [&](ThreadOrder order, unsigned writer, bool has_barrier) {
    emulator::set_thread_order(order);
    bool always = true;
    for (int launch = 0; launch < 20; ++launch) {
      run(hand_over, 64, data(), ++value, writer, has_barrier);
      always = always && read_values(*stream, values.view())[0] == value;
    }
    return always;
  };
  using enum ThreadOrder;
  for (const unsigned writer : {0, 32}) {
    for (const ThreadOrder order : {kForward, kReverse, kShuffled, kEachInTurn}) {
      EXPECT_TRUE(is_right(order, writer, true));
      EXPECT_EQ(is_right(order, writer, false), order == (writer == 0 ? kForward : kReverse));
    }
  }
}

TEST_F(Emulator, CatchesABarrierThatNotAllThreadsReach) {
  run(meet_in_part, 64, 64);
  EXPECT_DEATH(run(meet_in_part, 64, 32), "only some warps");
  EXPECT_DEATH(run(meet_in_part, 64, 40), "only some lanes");
}

TEST_F(Emulator, CatchesAMissingEvent) {
  const std::unique_ptr<Stream> reader = gpu->create_stream();
  stream->launch(kernels::fill(values.view(), 7));
  EXPECT_TRUE(std::isnan(read_values(*reader, values.view())[0]));
  reader->wait(stream->record());
  stream->launch(kernels::fill(values.view(), 8));
  EXPECT_EQ(read_values(*reader, values.view())[0], 7);
}

TEST_F(Emulator, CatchesAHostPointerInALaunch) {
  const std::vector<Index> ids{0};
  const auto gather = [&](const Index* rows) {
    stream->launch(kernels::GatherRows{values.view(), rows, values.view()});
  };
  gather(stream->stage<Index>(ids));
  EXPECT_DEATH(gather(ids.data()), "a kernel was given a host pointer");
}

TEST_F(Emulator, CatchesTheHostOrAnotherGpuUsingDeviceMemory) {
  EXPECT_DEATH(*static_cast<volatile float*>(data()) = 1, "");
  EXPECT_DEATH(make_cuda_device(0)->create_stream()->launch(kernels::fill(values.view(), 0)),
               "GPU 0 was given memory of GPU 1");
}

TEST_F(Emulator, CatchesAProductOutOfBounds) {
  View tall = values.view();
  tall.rows = 2;
  Tensor out(*gpu, DType::kFloat32, 2, 2);
  EXPECT_DEATH(
      stream->launch(kernels::MatMul{.a = tall, .b = tall, .transpose_b = true, .out = out.view()}),
      "out of bounds");
}

/// In a new process, because CUDA reads its environment once.
void describe_gpus(const char* visible) {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  setenv("TROUPE_EMULATED_GPUS", "4", 1);
  setenv("CUDA_VISIBLE_DEVICES", visible, 1);
  // NOLINTEND(concurrency-mt-unsafe)
  const auto [count, why_none] = survey_gpus();
  fmt::print(stderr, "{} of them: {}", count,
             count == 0 ? why_none : make_cuda_device(0)->description());
  std::_Exit(0);
}

TEST(EmulatorOfTheDriver, HonoursCudaVisibleDevices) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ::testing::ExitedWithCode ends(0);
  EXPECT_EXIT(describe_gpus("3,1,9,0"), ends, "2 of them: GPU 0 .emulated #3");
  EXPECT_EXIT(describe_gpus(""), ends, "0 of them: .*no GPU, with CUDA_VISIBLE_DEVICES=''");
}

}  // namespace
}  // namespace troupe::test
