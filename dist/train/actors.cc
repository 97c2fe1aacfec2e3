#include "dist/train/actors.h"

#include "dist/train/saved_states.h"

namespace troupe {
namespace {

enum Stage : std::uint8_t {
  kLoaderStage,
  kComputeStage,
  kExchangeStage,
  kWriterStage,
  kReporterStage,
  kStageCount
};

constexpr int kBatchesAhead = 4;
constexpr int kReportsAhead = 1024;

SavedStates saved_states(const Job& job, const checkpoint::Checkpoint* resumed) {
  // After a step that was not finite, the streams start afresh.
  if (resumed == nullptr || resumed->manifest().state.skipped_in_a_row > 0) return {};
  return read_states(*resumed, job.network().carried.size());
}

}  // namespace

Actors::Actors(const Job& job, const Plan& plan, Rank rank, const RunPlaces& places)
    : system(kStageCount),
      loader(system, kLoaderStage, job, plan, rank.ranks.rank(), places.start.step),
      exchange(system, Exchange::takes_turns(plan, rank.ranks) ? kComputeStage : kExchangeStage,
               job, plan, rank, places),
      writer(system, kWriterStage) {
  loader.tasks.connect(exchange.tasks, kBatchesAhead);
  exchange.orders.connect(writer.orders, checkpoint::CheckpointWriter::kOrdersAhead);
  writer.answers.connect(exchange.answers, 1);
  if (!plan.cluster.is_worker(rank.ranks.rank())) return;
  const int lanes = job.options().staleness + 1;
  compute.emplace(system, kComputeStage, job, plan, saved_states(job, places.resumed), rank.device);
  exchange.pulled.connect(compute->tasks, lanes);
  compute->contributions.connect(exchange.contributions, lanes + compute->bucket_count());
}

void Actors::add_reporter(const Job& job, const ReportTarget& target) {
  Reporter& added = reporter.emplace(system, kReporterStage, job, target, exchange.step().state());
  exchange.reports.connect(added.reports, kReportsAhead);
  writer.outcomes.connect(added.outcomes, kReportsAhead);
}

}  // namespace troupe
