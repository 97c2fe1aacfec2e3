#include "dist/train/loader.h"

#include "core/base/activity.h"
#include "core/config/decode_options.h"
#include "dist/plan/term_layout.h"
#include "dist/train/dev_scores.h"

namespace troupe {
namespace {

/// In reproducible mode no micro-batch depends on the workers, since a product may round by its
/// shape.
data::BatchOptions dev_batches(const Job& job, const Plan& plan) {
  const config::TrainOptions& options = job.options();
  return config::scoring_batches(job.document(), options.is_reproducible()
                                                     ? options.fixed_micro_batches
                                                     : plan.cluster.workers);
}

}  // namespace

Loader::Loader(actor::System& system, int stage, const Job& job, const Plan& plan, int rank,
               Index step)
    : Actor(system, stage, "loader"),
      job_(job),
      plan_(plan),
      rank_(rank),
      train_order_(job.train_set(), job.options().batches, job.options().seed),
      dev_order_(job.dev_set(), dev_batches(job, plan)),
      step_(step) {
  if (step == job.options().total_steps || (step > 0 && job.options().reviews_after(step))) {
    dev_batch_ = 0;
  }
}

bool Loader::fire() {
  if (!tasks.has_credit() || (!dev_batch_ && step_ == job_.options().total_steps)) return false;
  const Activity activity("the packing of a batch");
  tasks.send(dev_batch_ ? next_of_review(*dev_batch_) : next_step());
  return true;
}

Task Loader::next_step() {
  if (job_.options().reviews_after(++step_)) dev_batch_ = 0;
  return make_task(Task::Kind::kTrain, [&] {
    return make_training_batches(job_.network(), train_order_, step_ - 1, deal(),
                                 job_.options().noise(step_));
  });
}

Task Loader::next_of_review(Index& dev_batch) {
  const Network& network = job_.network();
  const Index blocks = item_blocks(job_);
  const Index rounds = ceil_div(blocks, plan_.cluster.workers);
  const Index number = dev_batch++;
  if (number < rounds) {
    return make_task(Task::Kind::kEncode, [&] {
      const RowRange mine = RowRange::cut(blocks, rank_, plan_.cluster.workers);
      if (number >= mine.count) return std::vector<MicroBatch>();
      return std::vector{make_item_block(network, job_.model().encoding, mine.row(number))};
    });
  }
  if (number - rounds < dev_order_.batch_count()) {
    return make_task(Task::Kind::kScore, [&] {
      return make_micro_batches(network, dev_order_.micro_batches(number - rounds, deal()));
    });
  }
  dev_batch_.reset();
  return {Task::Kind::kReview, step_};
}

data::Deal Loader::deal() const {
  return {rank_, plan_.cluster.workers,
          TermLayout(job_.options(), plan_.cluster.workers).micro_batches_each(),
          job_.options().fixed_micro_batches};
}

Task Loader::make_task(Task::Kind kind,
                       const std::function<std::vector<MicroBatch>()>& make_batches) const {
  const Network& network = job_.network();
  Task task{kind, step_, {}, std::vector<WantedRows>(network.parameters.size())};
  if (!plan_.cluster.is_worker(rank_)) return task;
  task.micro_batches = make_batches();
  for (int table = 0; table < network.parameters.size(); ++table) {
    if (!network.is_sparse(table)) continue;
    const int parts = plan_.parts(table);
    task.rows[table] =
        network.is_searched[table] && !task.trains()
            ? all_rows(network.parameters.spec(table).rows(), parts)
            : collect_rows(network, table, parts, kind == Task::Kind::kScore, task.micro_batches);
  }
  return task;
}

}  // namespace troupe
