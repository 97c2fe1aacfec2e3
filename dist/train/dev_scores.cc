#include "dist/train/dev_scores.h"

#include <utility>

#include "core/heads/head_kinds.h"
#include "core/report/json.h"
#include "dist/shard/shard_scores.h"

namespace troupe {

BatchScores score_micro_batches(const Job& job, Runner& scorer,
                                std::span<const MicroBatch> micro_batches) {
  BatchScores result{std::vector<MetricState>(job.network().heads.size())};
  for (const MicroBatch& micro_batch : micro_batches) {
    scorer.run(micro_batch);
    scorer.score(micro_batch, job.dev_set(), result.states, result.queries);
  }
  return result;
}

void DevScores::add(const BatchScores& mine, const RouteContext& context, Shard& shard) {
  for (std::size_t head = 0; head < mine.states.size(); ++head) {
    states_[head].merge(mine.states[head]);
  }
  const Network& network = job_.network();
  if (!network.has_sparse_output()) return;
  network.output().count_scores(mine.queries,
                                score_across_shards(context, network, shard.lend(), mine.queries),
                                states_.back());
}

void DevScores::finish(comm::Communicator& ranks) {
  merged_.clear();
  for (MetricState& mine : states_) {
    MetricState& all = merged_.emplace_back();
    for (const std::string& bytes :
         ranks.allgather_text(std::exchange(mine, {}).to_bytes(), "the scores of an evaluation")) {
      all.merge(MetricState::from_bytes(bytes));
    }
  }
  metrics_ = job_.network().metrics(merged_);
}

std::string DevScores::to_text(bool by_class) const {
  Json all = to_json(metrics_);
  for (std::size_t head = 0; by_class && head < merged_.size(); ++head) {
    add_class_tables(merged_[head], all["heads"][job_.network().heads[head]->name]);
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

double DevScores::watched() const { return metric_named(metrics_, job_.options().metric); }

double DevScores::loss() const {
  const std::string head = MetricName(job_.options().metric).head;
  return metric_named(metrics_, head.empty() ? "loss" : head + ".loss");
}

bool DevScores::higher_is_better() const { return troupe::higher_is_better(job_.options().metric); }

}  // namespace troupe
