// bench_tree TREES BATCH STEPS cpu|cuda [FIRST_WEIGHTS]
//
// Trains the example's Tree-LSTM on one thread, with the trees in the file's order, and prints
// JSON. It saves the first weights if it is given a folder for them.

#include <fmt/ranges.h>

#include <chrono>
#include <iostream>

#include "examples/tree_lstm.h"

namespace sentiment {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kSize = 128;
constexpr Index kWarmUpSteps = 5;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Of the products alone, forward and backward.
double operations(const Tree& tree) {
  const Index weights = (tree.children.empty() ? 3 : 8) * kSize * kSize + kLabels * kSize;
  double count = 6.0 * weights;
  for (const Tree& child : tree.children) count += operations(child);
  return count;
}

struct Totals {
  double operations = 0;
  double seconds = 0;
  double building_seconds = 0;
  troupe::GraphStatistics graphs;
};

/// A whole step, with the graph's end.
double take_step(troupe::Trainer& trainer, const TreeLstm& network, std::span<const Tree> batch,
                 Totals& totals) {
  for (const Tree& tree : batch) totals.operations += operations(tree);
  const Clock::time_point start = Clock::now();
  double loss = 0;
  {
    troupe::Graph graph(trainer);
    std::vector<Expr> losses;
    for (const Tree& tree : batch) network.encode(graph, tree, losses);
    totals.building_seconds += seconds_since(start);
    loss = trainer.step(losses).loss;
    const troupe::GraphStatistics own = graph.statistics();
    totals.graphs.nodes += own.nodes;
    totals.graphs.batches += own.batches;
    totals.graphs.merges += own.merges;
    totals.graphs.copied_merges += own.copied_merges;
    totals.graphs.batching_seconds += own.batching_seconds;
  }
  totals.seconds += seconds_since(start);
  return loss;
}

void benchmark(std::span<char* const> arguments) {
  if (arguments.size() < 4) {
    throw std::runtime_error("usage: bench_tree TREES BATCH STEPS cpu|cuda [FIRST_WEIGHTS]");
  }
  const Index batch = std::stol(arguments[1]);
  const Index steps = std::stol(arguments[2]);
  const bool on_gpu = std::string_view(arguments[3]) == "cuda";
  troupe::Model model(
      troupe::Worker({.device = on_gpu ? troupe::DeviceKind::kCuda : troupe::DeviceKind::kCpu}));
  const std::vector<Tree> trees = read_trees(arguments[0], model.vocabulary("words"));
  if (batch < 1 || batch > std::ssize(trees) || steps <= kWarmUpSteps) {
    throw std::runtime_error("it needs a batch that the trees can fill, and over 5 steps");
  }
  const TreeLstm network(model, model.vocabulary("words").size(), kSize);
  if (arguments.size() > 4) model.save(arguments[4]);

  troupe::Trainer trainer(model, {.epsilon = 1e-14});  // Adam, as tree_workload.py explains.
  std::vector<double> losses;
  Totals totals;
  for (Index step = 0; step < steps; ++step) {
    if (step == kWarmUpSteps) totals = {};
    const Index first = step % (std::ssize(trees) / batch) * batch;
    losses.push_back(take_step(trainer, network, std::span(trees).subspan(first, batch), totals));
  }
  const auto& [nodes, batches, merges, copied_merges, batching_seconds] = totals.graphs;
  std::cout << fmt::format(
      R"({{"steps": {}, "seconds": {}, "operations": {}, "building_seconds": {}, )"
      R"("batching_seconds": {}, "nodes": {}, "batches": {}, "merges": {}, "copied_merges": {}, )"
      R"("losses": {}}})"
      "\n",
      steps - kWarmUpSteps, totals.seconds, totals.operations, totals.building_seconds,
      batching_seconds, nodes, batches, merges, copied_merges, losses);
}

}  // namespace
}  // namespace sentiment

int main(int argc, char** argv) try {
  sentiment::benchmark({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
