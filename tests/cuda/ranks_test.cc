// Ranks as threads, on emulated GPUs.

#include <array>
#include <latch>

#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/passes/differentiate.h"
#include "dist/comm/thread_transport.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/dist/comm/conformance.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using comm::Communicator;
using comm::SumOrder;

constexpr int kCpu = -1;

struct Machines {
  std::vector<int> gpus;  ///< Of each rank.
  bool has_nccl = true;
  SumOrder order = SumOrder::kTree;
};

std::shared_ptr<Device>& device_of_this_rank() {
  thread_local std::shared_ptr<Device> device;
  return device;
}

/// Returns what `connect` told each rank.
std::vector<std::string> run_job(const Machines& machines,
                                 const std::function<void(Communicator&)>& body) {
  std::vector<std::string> routes(machines.gpus.size());
  comm::run_on_threads(static_cast<int>(routes.size()), [&](comm::Transport& transport) {
    const int gpu = machines.gpus[transport.rank()];
    const std::shared_ptr<Device> device =
        gpu == kCpu ? make_cpu_device()
                    : make_cuda_device(gpu, {.nccl_library = machines.has_nccl ? "" : "none.so"});
    Communicator ranks(transport);
    ranks.set_timeout(60s);
    routes[transport.rank()] = ranks.connect(*device, machines.order);
    device_of_this_rank() = device;
    body(ranks);
  });
  device_of_this_rank().reset();
  return routes;
}

}  // namespace

std::shared_ptr<Device> device_under_test() { return device_of_this_rank(); }

void on_all_ranks(const std::function<void(Communicator&)>& body) {
  run_job({{0}}, body);
  run_job({{0, 1}}, body);
  run_job({{2, 0, 1}}, body);
  run_job({.gpus = {0, 1}, .has_nccl = false}, body);
  run_job({{kCpu, 0, 2, 1, 2}}, body);
}

namespace {

/// A rank's part in a sum: one row, all of its rank plus 1.
struct Terms {
  Terms(const Communicator& ranks, Index cols)
      : tensor(*device_under_test(), DType::kFloat32, 1, cols) {
    stream->launch(kernels::fill(tensor.view(), ranks.rank() + 1));
  }

  Numbers read() { return read_values(*stream, tensor.view()); }

  std::unique_ptr<Stream> stream = device_under_test()->create_stream();
  Tensor tensor;
};

TEST(Ranks, AreToldHowTheirTensorsTravel) {
  const auto nccl = ::testing::MatchesRegex("NCCL 2.* among 2 GPUs");
  const auto idle = [](Communicator& /*ranks*/) {};
  EXPECT_THAT(run_job({{kCpu, 0, 2, 1, 2}}, idle),
              ElementsAre("host memory", nccl, HasSubstr("share"), nccl, HasSubstr("share")));
  EXPECT_THAT(run_job({.gpus = {0, 1}, .has_nccl = false}, idle),
              ::testing::Each(HasSubstr("NCCL was not found")));
  EXPECT_THAT(run_job({{0, kCpu}}, idle)[0], HasSubstr("no other rank has"));
}

TEST(Ranks, WorkersSumOverNcclWithNoHostWaitBesideAServer) {
  for (const SumOrder order : {SumOrder::kTree, SumOrder::kAny}) {
    run_job({.gpus = {0, 1, 2, kCpu}, .order = order}, [&](Communicator& ranks) {
      if (ranks.rank() == 3) return;
      Communicator workers = ranks.group(std::vector{2, 0, 1});
      Terms terms(ranks, 30);
      const emulator::Counts before = emulator::counts(ranks.rank());
      workers.allreduce(terms.tensor.view(), *terms.stream, "a test");
      const emulator::Counts spent = emulator::counts(ranks.rank()) - before;
      EXPECT_EQ(spent.host_waits + spent.bytes_uploaded + spent.bytes_downloaded, 0);
      // Of three ranks, the first two merge twice, and the last once.
      const int merges = workers.rank() < 2 ? 2 : 1;
      EXPECT_EQ(spent.nccl_operations, order == SumOrder::kAny ? 1 : 2 * merges);
      EXPECT_EQ(terms.read(), Numbers(30, 6));
    });
  }
}

TEST(Ranks, ARoundNeedsOnlyTheRanksThatHaveMessages) {
  run_job({{0, 1, 2}}, [](Communicator& ranks) {
    Terms terms(ranks, 3);
    comm::Round round;
    if (ranks.rank() == 0) round.send(2, terms.tensor.view());
    if (ranks.rank() == 2) round.receive(0, terms.tensor.view());
    if (ranks.rank() != 1) ranks.run(std::move(round), *terms.stream, "a test");
    // The sender meets the others on the host without having waited for its stream.
    if (ranks.rank() == 2) {
      EXPECT_EQ(terms.read(), Numbers(3, 1));
    }
    ranks.agree("the end", [] {});
  });
}

TEST(Ranks, AWaitBehindAnOperationThatAPeerNeverJoinsEndsAtTheDeadline) {
  std::latch given_up(1);
  run_job({{0, 1}}, [&](Communicator& ranks) {
    if (ranks.rank() == 1) return given_up.wait();
    ranks.set_timeout(50ms);
    Terms terms(ranks, 4);
    ranks.allreduce(terms.tensor.view(), *terms.stream, "the gradients");
    const std::unique_ptr<Stream> compute = device_under_test()->create_stream();
    compute->wait(terms.stream->record());
    const std::string message = "gave up after waiting 0.05 s for rank 1, over the gradients";
    EXPECT_EQ(error_of<Error>([&] { compute->synchronize(); }), message);
    // What the aborted operation left is never read as a result.
    EXPECT_EQ(error_of<Error>([&] { terms.read(); }), message);
    EXPECT_EQ(error_of<Error>([&] { ranks.allreduce(terms.tensor.view(), *terms.stream, "more"); }),
              message);
    given_up.count_down();
  });
}

// The real NCCL reports a lost peer only over a network. On one host, mpirun ends the job.
TEST(Ranks, AnErrorThatNcclReportsEndsTheWaitWithoutADeadline) {
  std::string seen;
  const auto job = [&](Communicator& ranks) {
    Terms terms(ranks, 4);
    if (ranks.rank() == 1) throw InputError("the cause");
    ranks.allreduce(terms.tensor.view(), *terms.stream, "the gradients");
    seen = error_of<Error>([&] { terms.read(); });
  };
  EXPECT_EQ(error_of([&] { run_job({{0, 1}}, job); }), "the cause");
  EXPECT_THAT(seen, HasSubstr("NCCL failed while waiting for rank 1, over the gradients"));
}

TEST(EmulatorOfNccl, CatchesCollectivesIssuedInDifferentOrders) {
  for (const SumOrder order : {SumOrder::kTree, SumOrder::kAny}) {
    const auto job = [&](bool swaps) {
      run_job({.gpus = {0, 1}, .order = order}, [&](Communicator& ranks) {
        Terms terms(ranks, 10);
        std::array parts{terms.tensor.view().slice_cols(0, 4),
                         terms.tensor.view().slice_cols(4, 6)};
        if (swaps && ranks.rank() == 1) std::swap(parts[0], parts[1]);
        for (const View part : parts) ranks.allreduce(part, *terms.stream, "a test");
        EXPECT_EQ(terms.read(), Numbers(10, 3));
      });
    };
    job(false);
    EXPECT_THAT(error_of<Error>([&] { job(true); }), HasSubstr("in different orders"));
  }
}

/// Trains an LSTM classifier with a compute and an exchange stream, and returns its weights.
/// `spent` gets what the last step asked of the rank's GPU.
Numbers train(Communicator& ranks, emulator::Counts& spent) {
  constexpr int kSteps = 30;
  Workbench bench(DType::kFloat32, device_under_test());
  const LayoutId tokens = bench.sequences({3, 0, 1 + ranks.rank(), 4 - ranks.rank()});
  const Value words = ops::lookup(bench.table(6, 8), bench.ids(tokens, {5, 0, 2, 1, 3, 3, 0, 2}));
  nn::Scope scope = bench.scope("lstm");
  const Value last = nn::recurrent(scope, words, {.cell = {.hidden = 8}}).last;
  const Value loss = ops::softmax_cross_entropy(ops::matmul(last, bench.matrix(8, 3)),
                                                bench.ids(bench.examples(4), {0, 1, 2, 1}));
  const std::vector<Value> leaves = bench.leaves();
  const std::vector<Value> gradients = differentiate(std::array{loss}, leaves);
  Executor executor(bench.graph, gradients, *bench.stream);
  bench.run(executor);
  std::vector<Tensor> weights;
  std::vector<Tensor> sums;
  for (std::size_t at = 0; at < leaves.size(); ++at) {
    const ConstView shape = executor.result(gradients[at]);
    sums.emplace_back(*bench.device, bench.dtype, shape.rows, shape.cols);
    Tensor& values = weights.emplace_back(*bench.device, bench.dtype, shape.rows, shape.cols);
    write_values(*bench.stream, bench.values_of(leaves[at]), values.view());
    executor.bind(leaves[at], values.view());
  }

  const std::unique_ptr<Stream> exchange = bench.device->create_stream();
  Tensor squares = Tensor::zeros(*exchange, DType::kFloat64, 1, 1);
  for (int step = 0; step < kSteps; ++step) {
    const emulator::Counts before = emulator::counts(ranks.rank());
    executor.run();
    exchange->wait(bench.stream->record());
    for (std::size_t at = 0; at < sums.size(); ++at) {
      exchange->launch(kernels::copy(executor.result(gradients[at]), sums[at].view()));
      ranks.allreduce(sums[at].view(), *exchange, "the gradients");
      exchange->launch(
          kernels::AddUp{std::array<ConstView, 1>{sums[at].view()}, squares.view(), true});
    }
    const double rate = 0.3 / std::sqrt(read_values(*exchange, squares.view())[0]);
    for (std::size_t at = 0; at < sums.size(); ++at) {
      bench.stream->launch(kernels::Update{
          .factors = {.rate = rate}, .gradient = sums[at].view(), .weights = weights[at].view()});
    }
    spent = emulator::counts(ranks.rank()) - before;
  }
  Numbers all;
  for (const Tensor& tensor : weights) {
    std::ranges::copy(read_values(*bench.stream, tensor.view()), std::back_inserter(all));
  }
  return all;
}

TEST(Ranks, TrainingOverNcclGivesTheCpusWeightsWithOneHostWaitAStep) {
  std::array<Numbers, 2> on_cpus;
  std::array<Numbers, 2> on_gpus;
  std::array<emulator::Counts, 2> spent;
  run_job({{kCpu, kCpu}},
          [&](Communicator& ranks) { on_cpus[ranks.rank()] = train(ranks, spent[ranks.rank()]); });
  run_job({{0, 1}},
          [&](Communicator& ranks) { on_gpus[ranks.rank()] = train(ranks, spent[ranks.rank()]); });
  EXPECT_EQ(on_gpus[0], on_gpus[1]);
  EXPECT_LT(distance(on_gpus[0], on_cpus[0]), 1e-5);
  for (const emulator::Counts& step : spent) {
    EXPECT_EQ(step.host_waits, 1);
    EXPECT_EQ(step.allocations, 0);
    EXPECT_EQ(step.bytes_downloaded, 8);
    EXPECT_GT(std::min({step.launches, step.products, step.bytes_uploaded}), 0);
  }
}

}  // namespace
}  // namespace troupe::test
