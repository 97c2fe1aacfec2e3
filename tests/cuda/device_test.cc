// Memory, copies and streams. These hold on a real GPU as in the emulator.

#include <numeric>
#include <thread>

#include "core/ops/ops.h"
#include "kernels/check.h"
#include "kernels/cuda/gpus.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

struct GpuDevice : ::testing::Test {
  Tensor filled(Stream& on, Index cols, double value) const {
    Tensor tensor(*gpu, DType::kFloat32, 1, cols);
    on.launch(kernels::fill(tensor.view(), value));
    return tensor;
  }

  std::unique_ptr<Device> gpu = make_cuda_device(0);
  std::unique_ptr<Stream> stream = gpu->create_stream();
  std::unique_ptr<Stream> other = gpu->create_stream();
};

TEST_F(GpuDevice, AnIdOutOfRangeGivesTheErrorOfTheCpu) {
  for (const bool pools : {false, true}) {
    const auto error_on = [&](Workbench&& bench) {
      const Value rows = ops::lookup(bench.table(10, 2), bench.ids(bench.sequences({1}), {10}));
      return error_of([&] { bench.run(pools ? ops::pool(rows, PoolKind::kSum) : rows); });
    };
    EXPECT_EQ(error_on(Workbench(DType::kFloat32, device_under_test())), error_on(Workbench()));
  }
}

TEST_F(GpuDevice, AGpuThatIsNotThereIsAnInputError) {
  EXPECT_THAT(error_of([] { make_cuda_device(survey_gpus().count); }),
              HasSubstr("those visible are numbered 0 to"));
}

TEST_F(GpuDevice, RunningOutOfMemoryNamesTheSizeAndWhatToLower) {
  EXPECT_THAT(error_of<Error>([&] { gpu->allocate(Index{1} << 42); }),
              AllOf(HasSubstr("4194304.0 MiB were asked for"), HasSubstr("train.batch_size"),
                    HasSubstr("train.accumulate"), HasSubstr("shard")));
  EXPECT_THAT(read_values(*stream, filled(*stream, 1, 3).view()), ElementsAre(3));
}

TEST_F(GpuDevice, CachedMemoryCountsAsFreeAndMakesWayForALargerBlock) {
  const auto free = [&] { return gpu->memory_room().value_or(MemoryRoom()).free; };
  const Index before = free();
  Memory first = gpu->allocate(before / 10 * 6);
  EXPECT_LT(free(), before / 2);
  first.reset();
  EXPECT_GT(free(), before / 10 * 9);
  EXPECT_NE(gpu->allocate(before / 10 * 7), nullptr);
}

TEST_F(GpuDevice, FreedMemoryIsNotReusedUntilEveryStreamIsDoneWithIt) {
  Tensor copy(*gpu, DType::kFloat32, 1, 1000);
  Tensor source = filled(*stream, 1000, 1);
  const std::byte* place = source.view().data;
  stream->launch(kernels::copy(source.view(), copy.view()));
  std::jthread([&] { source = {}; }).join();

  const Tensor next = filled(*other, 1000, 2);
  other->synchronize();
  EXPECT_EQ(read_values(*stream, copy.view()), Numbers(1000, 1));
  EXPECT_EQ(read_values(*other, next.view()), Numbers(1000, 2));
  const Tensor later(*gpu, DType::kFloat32, 1, 1000);
  EXPECT_TRUE(later.view().data == place || next.view().data == place);
}

TEST_F(GpuDevice, ABatchGivesTheResultsOfItsOrder) {
  // Windows of one matrix, which overlap, interleave or lie apart. Two kernels take turns.
  const auto results = [](Stream& on) {
    Tensor all(on.device(), DType::kFloat64, 6, 12);
    write_values(on, random_numbers(72, 1), all.view());
    const std::vector<Index> rows{1, 0, 1};
    const Stream::Batch batch(on, std::array{as_bytes(std::span(rows))});
    for (int step = 0; step < 400; ++step) {
      const RandomKey key = RandomKey(2).with(step);
      const auto window = [&](Index col, int draw) {
        return all.view().slice_rows(key.with(draw).below(5), 2).slice_cols(col, 2);
      };
      const Index col = key.with(0).below(11);
      const View to = window(col, 1);
      const View from = window(col < 6 ? col + 2 + step % 3 : col - 2 - step % 3, 2);
      if (key.with(3).below(3) == 0) {
        on.launch(kernels::ScatterAddRows{from, std::span(rows).subspan(step % 2, 2), to});
      } else {
        on.launch(kernels::ScaleAdd{from, -0.7, to, to});
      }
    }
    return read_values(on, all.view());
  };
  const Numbers expected = results(*Workbench().stream);
  EXPECT_LT(distance(results(*stream), expected), 1e-12 * distance(expected, Numbers(72)));
}

TEST_F(GpuDevice, MemoryThatABatchFreesIsNotReusedUnderItsHeldLaunches) {
  Tensor copy(*gpu, DType::kFloat32, 1, 1000);
  Tensor source = filled(*stream, 1000, 1);
  const Stream::Batch batch(*stream);
  stream->synchronize();
  stream->launch(kernels::copy(source.view(), copy.view()));
  source = {};
  other->synchronize();
  const Tensor next = filled(*other, 1000, 2);
  other->synchronize();
  EXPECT_EQ(read_values(*stream, copy.view()), Numbers(1000, 1));
}

TEST_F(GpuDevice, AnEventOrdersStreamsOfTwoThreads) {
  const Tensor source = filled(*stream, 5, 4);
  const Event event = stream->record();
  std::jthread([&] {
    other->wait(nullptr);
    other->wait(event);
    EXPECT_EQ(read_values(*other, source.view()), Numbers(5, 4));
  }).join();
}

TEST_F(GpuDevice, StagedIdsOutlastLaterStagesAndUploadsLeaveTheHostFree) {
  Tensor table(*gpu, DType::kFloat32, 3, 1);
  write_values(*stream, Numbers{10, 11, 12}, table.view());
  const std::vector<Index> ids{2, 0};
  const auto* staged = stream->stage<Index>(ids);
  const std::vector<Index> long_list(30000, 1);
  for (Index later = 0; later < Stream::kStagesKept; ++later) {
    stream->stage<Index>(long_list);
    stream->synchronize();
  }
  Tensor rows(*gpu, DType::kFloat32, 2, 1);
  stream->launch(kernels::GatherRows{table.view(), staged, rows.view()});
  EXPECT_THAT(read_values(*stream, rows.view()), ElementsAre(12, 10));
}

TEST_F(GpuDevice, CopiesLargerThanATransferArriveWholeWithOrWithoutGaps) {
  constexpr Index kRows = 2200;
  Tensor tensor(*gpu, DType::kInt64, kRows, 1001);
  for (const View view : {tensor.view(), tensor.view().slice_cols(1, 999)}) {
    std::vector<Index> sent(view.rows * view.cols);
    std::iota(sent.begin(), sent.end(), view.cols);
    stream->upload(sent.data(), view);
    std::vector<Index> received(sent.size());
    stream->download(view, received.data());
    EXPECT_TRUE(received == sent);
  }
  std::vector<Index> repeated(4);
  stream->download(tensor.view().slice_rows(0, 1).slice_cols(1, 2).broadcast(2), repeated.data());
  EXPECT_THAT(repeated, ElementsAre(999, 1000, 999, 1000));
}

TEST_F(GpuDevice, ProductsLosePrecisionOnlyWhereAsked) {
  const auto product = [](Workbench&& bench) {
    return bench.run(ops::matmul(bench.input(bench.examples(128), 128), bench.matrix(128, 128)));
  };
  const Numbers exact = product(Workbench());
  EXPECT_LT(distance(product(Workbench(DType::kFloat32, device_under_test())), exact), 5e-5);
  const auto error_with = [&](ProductPrecision precision) {
    return distance(product(Workbench(DType::kFloat32, make_cuda_device(0, {precision}))), exact);
  };
  const double tf32 = error_with(ProductPrecision::kTf32);
  EXPECT_GT(tf32, 5e-4);
  EXPECT_LT(tf32, 5e-2);
  const double bfloat16 = error_with(ProductPrecision::kBfloat16);
  EXPECT_GT(bfloat16, 3 * tf32);
  EXPECT_LT(bfloat16, 20 * tf32);
}

// The check's numbers have 8 bits, which bfloat16 holds, so only the layout is on trial.
TEST_F(GpuDevice, Bfloat16ProductsTakeEveryShapeAndSumInFloat32) {
  const auto rounding = make_cuda_device(0, {ProductPrecision::kBfloat16});
  const std::vector<KernelCheck> checks = check_kernels(*rounding, kernels::MatMul::kName);
  ASSERT_EQ(checks.size(), 1);
  EXPECT_TRUE(checks.front().passed) << checks.front().line;
}

// As in a weight's gradient, whose depth cuBLAS splits. Sums of small whole numbers are exact.
TEST_F(GpuDevice, DeepProductsAreExactInEveryPrecision) {
  using enum ProductPrecision;
  for (const Index depth : {1025, 2051, 4098, 8195}) {
    Numbers values(depth * 32);
    for (Index at = 0; double& value : values) {
      value = static_cast<double>(RandomKey(depth).with(at++).below(5));
    }
    const auto square_on = [&](Device& device) {
      const std::unique_ptr<Stream> own = device.create_stream();
      Tensor x(device, DType::kFloat32, depth, 32);
      Tensor out(device, DType::kFloat32, 32, 32);
      write_values(*own, values, x.view());
      own->launch(
          kernels::MatMul{.a = x.view(), .transpose_a = true, .b = x.view(), .out = out.view()});
      return read_values(*own, out.view());
    };
    const Numbers expected = square_on(*Workbench().device);
    for (const ProductPrecision precision : {kFloat32, kTf32, kBfloat16}) {
      EXPECT_TRUE(square_on(*make_cuda_device(0, {precision})) == expected) << depth;
    }
  }
}

// All of NCCL that one GPU can run.
TEST_F(GpuDevice, ALoneRankJoinsSumsAndSendsToItself) {
  const std::unique_ptr<Fabric> fabric = gpu->open_fabric();
  if (!fabric) GTEST_SKIP() << "there is no NCCL";
  const Fabric::Patience patience{std::chrono::seconds(30), "itself"};
  fabric->join(fabric->invite(), 0, 1, patience);
  Tensor sent = filled(*stream, 3, 7);
  Tensor received = filled(*stream, 3, 0);
  fabric->allreduce(sent.view(), *stream, patience);
  fabric->exchange({{{0, sent.view()}}, {{0, received.view()}}}, *stream, patience);
  EXPECT_THAT(read_values(*stream, received.view()), ElementsAre(7, 7, 7));
}

// For the real plug-in, with no driver or with every GPU hidden.
TEST(Plugin, LoadsAndSaysWhyThereIsNoGpu) {
  if (survey_gpus().count > 0) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT(
      error_of([] { make_cuda_device(0); }),
      ::testing::ContainsRegex("cannot use a GPU: the (NVIDIA )?driver (is missing|finds)"));
}

}  // namespace
}  // namespace troupe::test
