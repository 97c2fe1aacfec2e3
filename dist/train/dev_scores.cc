#include "dist/train/dev_scores.h"

#include <utility>

#include "core/data/encode/catalog.h"
#include "core/heads/head_kinds.h"
#include "core/report/json.h"
#include "dist/shard/shard_scores.h"

namespace troupe {
namespace {

class Holders final : public SampleHolders {
 public:
  explicit Holders(comm::Communicator& ranks) : ranks_(ranks) {}

  [[nodiscard]] int rank() const override { return ranks_.rank(); }
  [[nodiscard]] int size() const override { return ranks_.size(); }
  [[nodiscard]] std::vector<std::string> allgather(const std::string& bytes) const override {
    return ranks_.allgather_text(bytes, kScores);
  }
  [[nodiscard]] std::vector<std::string> all_to_all(std::vector<std::string> bytes) const override {
    return ranks_.all_to_all(bytes, kScores);
  }

 private:
  static constexpr std::string_view kScores = "the scores of an evaluation";

  comm::Communicator& ranks_;
};

}  // namespace

BatchScores score_micro_batches(const Job& job, Runner& scorer,
                                std::span<const MicroBatch> micro_batches) {
  BatchScores result{std::vector<MetricState>(job.network().heads.size())};
  for (const MicroBatch& micro_batch : micro_batches) {
    scorer.run(micro_batch);
    scorer.score(micro_batch, job.dev_set(), result.states, result.queries);
  }
  return result;
}

Index item_blocks(const Job& job) {
  if (!job.network().output().item_vectors || job.dev_set().size() == 0) return 0;
  return ceil_div(job.model().encoding.catalog->size(), kItemsInBlock);
}

void DevScores::keep_item_vectors(std::span<const double> vectors, const RouteContext& context) {
  const Type type = job_.network().output().item_vectors.type();
  if (item_vectors_.view().cols == 0) {
    const RowRange blocks =
        RowRange::cut(item_blocks(job_), context.rank(), context.plan.cluster.workers);
    const RowRange all = RowRange::all(job_.model().encoding.catalog->size());
    items_.first = blocks.first * kItemsInBlock;
    items_.count =
        all.places_below(blocks.row(blocks.count) * kItemsInBlock) - all.places_below(items_.first);
    item_vectors_ = Tensor(context.stream.device(), type.dtype, items_.count, type.width);
  }
  const Index rows = std::ssize(vectors) / type.width;
  write_values(context.stream, vectors, item_vectors_.view().slice_rows(encoded_items_, rows));
  encoded_items_ += rows;
}

void DevScores::add(const BatchScores& mine, const RouteContext& context, Shard& shard) {
  if (mine.item_vectors) return keep_item_vectors(*mine.item_vectors, context);
  for (std::size_t head = 0; head < mine.states.size(); ++head) {
    states_[head].merge(mine.states[head]);
  }
  const Network& network = job_.network();
  if (!network.has_sharded_output()) return;
  const Head& head = network.output();
  if (head.item_vectors && !context.is_worker()) return;
  const ShardedClasses classes =
      head.item_vectors
          ? ShardedClasses{Owners{0, context.plan.cluster.workers},
                           {item_vectors_.view(), {}, items_},
                           &context.stream}
          : rows_of_table(context, network.parameters.index_of(head.weight), shard.lend());
  head.count_scores(
      mine.queries,
      score_across_shards(context, classes, mine.queries, /*ranks=*/head.ranked_classes > 0),
      states_.back());
}

void DevScores::finish(comm::Communicator& ranks) {
  item_vectors_ = {};
  encoded_items_ = 0;
  const Holders holders(ranks);
  merged_ = std::exchange(states_, std::vector<MetricState>(states_.size()));
  for (MetricState& state : merged_) state.merge_among(holders);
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
