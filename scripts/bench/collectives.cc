// Under mpirun, times a sum by Troupe's halving and by MPI's allreduce, in turns. For each size,
// rank 0 prints a line of JSON with the seconds of each.

#include <algorithm>
#include <chrono>

#include "core/report/json.h"
#include "core/tensor/tensor.h"
#include "dist/comm/communicator.h"
#include "dist/comm/mpi_transport.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe {
namespace {

constexpr std::string_view kWhat = "the benchmark";
constexpr int kTurns = 5;

double seconds_of(comm::Communicator& ranks, Index repeats, const std::function<void()>& sum) {
  ranks.agree(kWhat, [] {});
  const auto start = std::chrono::steady_clock::now();
  for (Index repeat = 0; repeat < repeats; ++repeat) sum();
  ranks.agree(kWhat, [] {});
  return Seconds(std::chrono::steady_clock::now() - start).count() / static_cast<double>(repeats);
}

void compare(comm::Transport& transport) {
  const std::unique_ptr<Device> device = make_cpu_device(1);
  const std::unique_ptr<Stream> stream = device->create_stream();
  comm::Communicator ranks(transport);
  ranks.connect(*device, comm::SumOrder::kAny);
  for (Index bytes = 64; bytes <= 4 << 20; bytes *= 4) {
    Tensor values(ranks.memory_for_sending(*device), DType::kFloat32, 1, bytes / 4);
    std::fill_n(values.view().data, bytes, std::byte());
    const Index repeats = std::clamp<Index>((2 << 20) / bytes, 2, 40);
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int turn = 0; turn < kTurns; ++turn) {
      ours.push_back(seconds_of(
          ranks, repeats, [&] { ranks.sum_by_halving(values.view(), *stream, kWhat, false); }));
      theirs.push_back(
          seconds_of(ranks, repeats, [&] { ranks.sum_by_transport(values.view(), kWhat); }));
    }
    if (ranks.rank() != 0) continue;
    fmt::print("{}\n", Json{{"bytes", bytes}, {"halving", ours}, {"mpi", theirs}}.dump());
  }
}

}  // namespace
}  // namespace troupe

int main() {  // NOLINT(bugprone-exception-escape): that fails the benchmark.
  troupe::comm::run_on_mpi(troupe::compare);
}
