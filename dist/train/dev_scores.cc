#include "dist/train/dev_scores.h"

#include <array>
#include <utility>

#include "dist/shard/shard_scores.h"

namespace troupe {
namespace {

nn::MetricState merge_over_ranks(nn::MetricState mine, comm::Communicator& ranks) {
  constexpr std::string_view kWhat = "the scores of an evaluation";
  ExactSum::Digits loss = mine.loss().digits();
  ranks.allreduce({mine.sums(), loss}, kWhat);
  mine.loss() = ExactSum(loss);
  std::vector<nn::MetricState::BinaryScore>& scores = mine.binary_scores();
  const std::vector<Index> counts = ranks.allgather<Index>(std::array{std::ssize(scores)}, kWhat);
  scores = ranks.allgather<nn::MetricState::BinaryScore>(scores, counts, kWhat);
  return mine;
}

}  // namespace

BatchScores score_micro_batches(const Job& job, Runner& scorer,
                                std::span<const MicroBatch> micro_batches) {
  const config::Network& network = job.network();
  BatchScores result;
  for (const MicroBatch& micro_batch : micro_batches) {
    scorer.run(micro_batch);
    scorer.count_losses(micro_batch, result.state);
    if (!network.queries) {
      scorer.count_answers(micro_batch, job.dev_set(), result.state);
    } else if (const nn::ClassQueries queries = scorer.queries(micro_batch);
               network.has_sparse_output()) {
      result.queries.append(queries);
    } else {
      nn::count_scores(queries, scorer.score(queries, network.ranked_classes()), result.state);
    }
  }
  return result;
}

void DevScores::add(const BatchScores& mine, const RouteContext& context, Shard& shard) {
  state_ += mine.state;
  const config::Network& network = job_.network();
  if (network.queries && network.has_sparse_output()) {
    nn::count_scores(mine.queries,
                     score_across_shards(context, network, shard.lend(), mine.queries), state_);
  }
}

void DevScores::finish(comm::Communicator& ranks) {
  metrics_ =
      nn::compute_metrics(job_.network().task, merge_over_ranks(std::exchange(state_, {}), ranks));
}

double DevScores::watched() const { return nn::metric_named(metrics_, job_.options().metric); }

double DevScores::loss() const { return nn::metric_named(metrics_, "loss"); }

bool DevScores::higher_is_better() const { return nn::higher_is_better(job_.options().metric); }

}  // namespace troupe
