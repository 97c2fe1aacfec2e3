#include "dist/plan/cost_model.h"

#include <algorithm>
#include <cmath>

#include "core/config/document.h"
#include "core/optim/keyed_table.h"

namespace troupe {
namespace {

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
    narrowing = job.options().sends_bfloat16 ? 0.5 : 1;
  }

  double id;
  double row;
  double gradient;   ///< Of a row.
  double state;      ///< A row with its moments.
  double narrowing;  ///< Of gradients and a table's rows, on their way.
};

/// Each server has a host to itself.
struct Shape {
  /// Of a sum among the workers, as a multiple of its bytes.
  [[nodiscard]] double sent_in_sum() const { return 2 * (workers - 1) / workers; }
  /// Likewise. Each host adds up its own terms first.
  [[nodiscard]] double on_link_in_sum() const { return 2 * (workers - neighbours) / workers; }
  /// The messages that leave a host when each of its workers sends one to every worker.
  [[nodiscard]] double far_pairs() const { return neighbours * (workers - neighbours); }

  [[nodiscard]] Rounds rounds_of_sum() const {
    const double count = 2 * std::ceil(std::log2(workers));
    return {count, count};
  }
  /// There is a message for each pair of hosts, and a host's workers share those.
  [[nodiscard]] Rounds direct_rounds(double count, Placement placement) const {
    const double hosts = std::ceil(workers / neighbours);
    if (placement == Placement::kServer) return {count, count * std::max(hosts, servers)};
    return {workers > 1 ? count : 0, count * ((hosts - 1) / neighbours + neighbours - 1)};
  }

  double workers;
  double servers;
  double lanes;
  double neighbours;  ///< The workers of one host.
};

Cost dense_cost(Shape shape, Placement placement, Sizes sizes, double rows) {
  const auto [workers, servers, lanes, neighbours] = shape;
  const double gradient = rows * sizes.gradient;
  const double pushed = gradient * sizes.narrowing;
  const double state = rows * sizes.state;
  const double updated = gradient > 0 ? state : 0;
  const double packed = 2 * rows * sizes.row;  // For the forward and the backward product.
  if (placement == Placement::kReplicated) {
    const double moved = pushed * shape.sent_in_sum();
    return {.worker = {moved, moved, updated, state, gradient + packed},
            .link_bytes = pushed * shape.on_link_in_sum(),
            .of_bucket = shape.rounds_of_sum()};
  }
  const double copies = lanes * (rows * sizes.row + gradient + packed);
  if (placement == Placement::kSharded) {
    const double to_each = (pushed + gradient) / workers;
    const double moved = to_each * (workers - 1);
    return {.worker = {moved, moved, updated / workers, state / workers, copies},
            .link_bytes = to_each * shape.far_pairs(),
            .of_rows = shape.direct_rounds(2, placement)};
  }
  const double served = workers / servers;
  return {.worker = {pushed, gradient, 0, 0, copies},
          .server = {gradient * served, pushed * served, updated / servers, state / servers,
                     gradient * served},
          .link_bytes = (pushed + gradient) * std::max(served, neighbours),
          .of_rows = shape.direct_rounds(2, placement)};
}

Cost sparse_cost(const config::TrainOptions& options, Shape shape, Placement placement, Sizes sizes,
                 Usage usage, Extent extent) {
  const auto [workers, servers, lanes, neighbours] = shape;
  const double mine = usage.by_worker;
  const double all = usage.by_all;
  const bool trains = sizes.gradient > 0;
  // A checkpoint starts by copying what a keyed table knows of its keys.
  constexpr Index kKeyBytes = KeyedTable::kIndexBytes + sizeof(KeyRecord);
  const double held = extent.rows * sizes.state + extent.keys * kKeyBytes;
  const double updated = trains ? all * sizes.state : 0;
  const double pulled = lanes * mine * (sizes.row + sizes.gradient);
  const double merged = workers * mine * sizes.row + all * sizes.gradient;
  const double pushed = sizes.gradient * sizes.narrowing;

  if (placement == Placement::kReplicated) {
    const bool is_dense = !options.is_reproducible() && is_summed_densely(workers * mine, all);
    const double to_each =
        (trains ? kCountBytes + mine * sizes.id : 0) + (is_dense ? 0 : mine * pushed);
    const double summed = is_dense ? all * pushed : 0;
    const double moved = (workers - 1) * to_each + summed * shape.sent_in_sum();
    const double sums = is_dense ? 2 * all * sizes.gradient : merged;
    return {.worker = {moved, moved, updated, held, pulled + (workers > 1 && trains ? sums : 0)},
            .link_bytes = to_each * shape.far_pairs() + summed * shape.on_link_in_sum(),
            .of_rows = is_dense ? shape.rounds_of_sum() : shape.direct_rounds(1, placement)};
  }
  const double owners = placement == Placement::kServer ? servers : workers;
  const double out = owners * kCountBytes + mine * (sizes.id + pushed);
  const double in = mine * sizes.row * sizes.narrowing;
  if (placement == Placement::kSharded) {
    const double moved = (out + in) * (workers - 1) / workers;
    // A host's owners even each other out.
    const double busiest = 1 + (usage.busiest_worker - 1) / std::sqrt(neighbours);
    return {.worker = {moved, moved, updated / owners, held / owners, pulled + merged / owners},
            .link_bytes = (out + in) / workers * shape.far_pairs() * busiest,
            .of_rows = shape.direct_rounds(2, placement)};
  }
  // The early rows leave a server while the gradients come in.
  const bool pulls_early = trains && options.can_pull_early() && extent.keys == 0;
  const double late = in * (pulls_early ? usage.late_share : 1);
  return {.worker = {out, in, 0, 0, pulled},
          .server = {in * workers / owners, out * workers / owners, updated / owners, held / owners,
                     merged / owners},
          .link_bytes = (std::max(out, in - late) + late) *
                        std::max(workers / owners * usage.busiest_server, neighbours),
          .of_rows = shape.direct_rounds(2, placement)};
}

}  // namespace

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
  link_bytes += other.link_bytes;
  for (Rounds Cost::* kind : {&Cost::of_bucket, &Cost::of_rows, &Cost::of_totals}) {
    this->*kind = {std::max((this->*kind).count, (other.*kind).count),
                   std::max((this->*kind).messages, (other.*kind).messages)};
  }
  return *this;
}

Cost cost_of(const Job& job, Cluster cluster, int parameter, Placement placement, Usage usage,
             Extent extent) {
  const Shape shape{static_cast<double>(cluster.workers), static_cast<double>(cluster.servers),
                    job.options().staleness + 1.0,
                    static_cast<double>(std::min(job.document().config.cluster().workers_per_host(),
                                                 cluster.workers))};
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
  return job.network().is_sparse(parameter)
             ? sparse_cost(job.options(), shape, placement, sizes, usage, extent)
             : dense_cost(shape, placement, sizes, extent.rows);
}

Cost cost_of_totals(Cluster cluster) {
  const double rounds = std::ceil(std::log2(cluster.ranks()));
  const double moved = rounds * kTotalsBytes;
  return {.worker = {moved, moved},
          .server = cluster.servers > 0 ? Load{moved, moved} : Load(),
          .of_totals = {rounds, rounds}};
}

double seconds_of(const Cost& cost, const config::Cluster& links, Index buckets) {
  const auto waiting = [&](Rounds rounds) {
    return rounds.count * links.link_latency_us() * 1e-6 + rounds.messages * kSecondsPerMessage;
  };
  return waiting(cost.of_bucket) * static_cast<double>(buckets) + waiting(cost.of_rows) +
         waiting(cost.of_totals) + cost.link_bytes * 8 / (links.link_gbit_s() * 1e9) +
         std::max(cost.worker.updated, cost.server.updated) / kUpdatedBytesPerSecond;
}

}  // namespace troupe
