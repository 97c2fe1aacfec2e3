#include "dist/plan/usage.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_set>

#include "core/model/micro_batch.h"

namespace troupe {
namespace {

constexpr Index kSampledSteps = 8;

/// Over some steps, the sum of the largest loads against that of the mean ones.
class Imbalance {
 public:
  void add_step(std::span<const double> loads) {
    if (loads.empty()) return;
    largest_ += std::ranges::max(loads);
    mean_ += std::reduce(loads.begin(), loads.end()) / static_cast<double>(loads.size());
  }
  [[nodiscard]] double ratio() const { return mean_ > 0 ? largest_ / mean_ : 1; }

 private:
  double largest_ = 0;
  double mean_ = 0;
};

class TableTally {
 public:
  TableTally(const Network& network, int table, Cluster cluster)
      : network_(network), table_(table), cluster_(cluster) {}

  /// There is a micro-batch for each worker.
  void add_step(const std::vector<MicroBatch>& micro_batches) {
    ++steps_;
    by_all_ += static_cast<double>(rows_of(micro_batches).size());
    std::vector<double> of_workers(cluster_.workers);
    std::vector<double> of_servers(cluster_.servers);
    std::unordered_set<Index> touched;
    for (const MicroBatch& micro_batch : micro_batches) {
      const WantedRows wanted = rows_of({micro_batch});
      by_workers_ += static_cast<double>(wanted.size());
      const auto* rows = std::get_if<std::vector<Index>>(&wanted.ids);
      if (rows == nullptr) continue;  // Raw keys never come early.
      for (const Index row : *rows) {
        ++of_workers[row % cluster_.workers];
        if (cluster_.servers > 0) ++of_servers[row % cluster_.servers];
        touched.insert(row);
        if (steps_ > 1) ++(before_.contains(row) ? late_ : early_);
      }
    }
    workers_.add_step(of_workers);
    servers_.add_step(of_servers);
    before_ = std::move(touched);
  }

  [[nodiscard]] Usage usage() const {
    return {.by_worker = by_workers_ / steps_ / cluster_.workers,
            .by_all = by_all_ / steps_,
            .late_share = early_ > 0 ? late_ / (late_ + early_) : 1,
            .busiest_worker = workers_.ratio(),
            .busiest_server = servers_.ratio()};
  }

 private:
  [[nodiscard]] WantedRows rows_of(std::vector<MicroBatch> some) const {
    return collect_rows(network_, table_, 1, false, some);
  }

  const Network& network_;
  int table_;
  Cluster cluster_;
  double steps_ = 0;
  double by_all_ = 0;
  double by_workers_ = 0;
  double late_ = 0;
  double early_ = 0;
  Imbalance workers_;
  Imbalance servers_;
  std::unordered_set<Index> before_;
};

}  // namespace

StepSample sample_steps(const Job& job, Cluster cluster) {
  const Network& network = job.network();
  const config::TrainOptions& options = job.options();
  data::BatchOrder order(job.train_set(), options.batches, options.seed);
  std::map<int, TableTally> tables;
  for (int table = 0; table < network.parameters.size(); ++table) {
    if (network.is_sparse(table)) tables.try_emplace(table, network, table, cluster);
  }
  Imbalance tokens;
  for (Index step = 1; step <= std::clamp<Index>(options.total_steps, 1, kSampledSteps); ++step) {
    // One worker that takes a micro-batch for each gets them all at the cost of one batch.
    const std::vector<MicroBatch> micro_batches = make_training_batches(
        network, order, step - 1, {0, 1, cluster.workers}, options.noise(step));
    for (auto& [table, tally] : tables) tally.add_step(micro_batches);
    std::vector<double> loads(cluster.workers);
    for (const MicroBatch& micro_batch : micro_batches) {
      const auto& fields = micro_batch.batch.fields;
      if (fields.empty()) continue;
      loads[micro_batch.slot % cluster.workers] += static_cast<double>(fields.front().ids.size());
    }
    tokens.add_step(loads);
  }
  StepSample sample{std::vector<Usage>(network.parameters.size()), tokens.ratio()};
  for (const auto& [table, tally] : tables) sample.usage[table] = tally.usage();
  return sample;
}

}  // namespace troupe
