#include "dist/plan/cost_model.h"

#include <algorithm>

#include "core/config/document.h"
#include "core/model/micro_batch.h"
#include "core/optim/keyed_table.h"

namespace troupe {
namespace {

constexpr Index kSampledSteps = 8;
constexpr double kCountBytes = sizeof(Index);
constexpr double kTotalsBytes = 8 * sizeof(double);  // With the votes.
constexpr double kUpdatedBytesPerSecond = 4e9;       // Scattered rows, on one core.
constexpr double kSecondsPerMessage = 2e-6;

/// The sizes of one parameter, in bytes.
struct Sizes {
  Sizes(const Job& job, int parameter) {
    const ParameterSpec& spec = job.network().parameters.spec(parameter);
    const auto element = static_cast<double>(size_of(spec.dtype));
    id = spec.admission ? sizeof(RawKey) : sizeof(Index);
    row = element * static_cast<double>(spec.cols());
    gradient = spec.frozen ? 0 : row;
    state = element * static_cast<double>(
                          job.options().stored_width(spec, job.network().is_sparse(parameter)));
  }

  double id;
  double row;
  double gradient;  ///< Of a row.
  double state;     ///< A row with its moments.
};

struct Shape {
  double workers;
  double servers;
  double lanes;
};

Cost dense_cost(Shape shape, Placement placement, Sizes sizes, double rows) {
  const auto [workers, servers, lanes] = shape;
  const double gradient = rows * sizes.gradient;
  const double state = rows * sizes.state;
  const double updated = gradient > 0 ? state : 0;
  const double packed = 2 * rows * sizes.row;  // For the forward and the backward product.
  if (placement == Placement::kReplicated) {
    const double moved = 2 * gradient * (workers - 1) / workers;
    return {.worker = {moved, moved, updated, state, gradient + packed}, .rounds = 2};
  }
  const double moved = gradient * workers / servers;
  return {.worker = {gradient, gradient, 0, 0, lanes * (rows * sizes.row + gradient + packed)},
          .server = {moved, moved, updated / servers, state / servers, moved},
          .rounds = 2};
}

Cost sparse_cost(Shape shape, Placement placement, Sizes sizes, Usage usage, Extent extent) {
  const auto [workers, servers, lanes] = shape;
  const auto [mine, all] = usage;
  const bool trains = sizes.gradient > 0;
  // A checkpoint starts by copying what a keyed table knows of its keys.
  constexpr Index kKeyBytes = KeyedTable::kIndexBytes + sizeof(KeyRecord);
  const double held = extent.rows * sizes.state + extent.keys * kKeyBytes;
  const double updated = trains ? all * sizes.state : 0;
  const double pulled = lanes * mine * (sizes.row + sizes.gradient);
  const double merged = workers * mine * sizes.row + all * sizes.gradient;

  if (placement == Placement::kReplicated) {
    const bool is_dense = is_summed_densely(workers * mine, all);
    const double ids = trains ? kCountBytes + mine * sizes.id : 0;
    const double moved =
        (workers - 1) * (ids + (is_dense ? 2 * all / workers : mine) * sizes.gradient);
    const double sums = is_dense ? 2 * all * sizes.gradient : merged;
    return {.worker = {moved, moved, updated, held, pulled + (workers > 1 && trains ? sums : 0)},
            .rounds = is_dense ? 2 : 1};
  }
  const double owners = placement == Placement::kServer ? servers : workers;
  const double out = owners * kCountBytes + mine * (sizes.id + sizes.gradient);
  const double in = mine * sizes.row;
  if (placement == Placement::kSharded) {
    const double moved = (out + in) * (workers - 1) / workers;
    return {.worker = {moved, moved, updated / owners, held / owners, pulled + merged / owners},
            .rounds = 2};
  }
  return {.worker = {out, in, 0, 0, pulled},
          .server = {in * workers / owners, out * workers / owners, updated / owners, held / owners,
                     merged / owners},
          .rounds = 2};
}

}  // namespace

std::vector<Usage> sample_usage(const Job& job, int workers) {
  const Network& network = job.network();
  const config::TrainOptions& options = job.options();
  data::BatchOrder order(job.train_set(), options.batches, options.seed);
  std::vector<Usage> usage(network.parameters.size());
  const Index steps = std::clamp<Index>(options.total_steps, 1, kSampledSteps);
  for (Index step = 1; step <= steps; ++step) {
    const RandomKey noise = options.noise(step);
    // One worker that takes a micro-batch for each gets them all at the cost of one batch.
    const std::vector<MicroBatch> micro_batches =
        make_training_batches(network, order, step - 1, {0, 1, workers}, noise);
    for (int table = 0; table < network.parameters.size(); ++table) {
      if (!network.is_sparse(table)) continue;
      const auto mean_rows = [&](std::vector<MicroBatch> some) {
        return static_cast<double>(collect_rows(network, table, 1, false, some).size()) /
               static_cast<double>(steps);
      };
      usage[table].by_all += mean_rows(micro_batches);
      for (const MicroBatch& micro_batch : micro_batches) {
        usage[table].by_worker += mean_rows({micro_batch}) / workers;
      }
    }
  }
  return usage;
}

Load& Load::operator+=(const Load& other) {
  for (double Load::* part :
       {&Load::sent, &Load::received, &Load::updated, &Load::weights, &Load::buffers}) {
    this->*part += other.*part;
  }
  return *this;
}

Cost& Cost::operator+=(const Cost& other) {
  worker += other.worker;
  server += other.server;
  rounds = std::max(rounds, other.rounds);
  return *this;
}

Cost cost_of(const Job& job, Cluster cluster, int parameter, Placement placement, Usage usage,
             Extent extent) {
  const Shape shape{static_cast<double>(cluster.workers), static_cast<double>(cluster.servers),
                    job.options().staleness + 1.0};
  const Sizes sizes(job, parameter);
  const std::optional<Admission>& admission = job.network().parameters.spec(parameter).admission;
  if (admission && placement != Placement::kReplicated) {
    // Owners hold whole buckets, of which there may be few. This counts as if all had the most.
    const Index buckets = KeyedTable::bucket_count(*admission);
    const Index owners = placement == Placement::kServer ? cluster.servers : cluster.workers;
    const double excess =
        static_cast<double>(round_up(buckets, owners)) / static_cast<double>(buckets);
    extent = {extent.rows * excess, extent.keys * excess};
    usage.by_all *= excess;
  }
  return job.network().is_sparse(parameter) ? sparse_cost(shape, placement, sizes, usage, extent)
                                            : dense_cost(shape, placement, sizes, extent.rows);
}

Cost cost_of_totals(Cluster cluster) {
  const double moved = (cluster.ranks() - 1) * kTotalsBytes;
  return {.worker = {moved, moved},
          .server = cluster.servers > 0 ? Load{moved, moved} : Load(),
          .rounds = 1};
}

double seconds_of(const Cost& cost, Cluster cluster, const config::Cluster& links) {
  const auto& [worker, server, rounds] = cost;
  const double round = cluster.ranks() == 1 ? 0
                                            : links.link_latency_us() * 1e-6 +
                                                  (cluster.ranks() - 1) * kSecondsPerMessage;
  // A server cannot send the next rows before it has received and applied the gradients.
  const double bytes = std::max({worker.sent, worker.received, server.sent + server.received});
  return rounds * round + bytes * 8 / (links.link_gbit_s() * 1e9) +
         std::max(worker.updated, server.updated) / kUpdatedBytesPerSecond;
}

}  // namespace troupe
