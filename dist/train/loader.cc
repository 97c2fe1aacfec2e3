#include "dist/train/loader.h"

namespace troupe {

Loader::Loader(actor::System& system, int stage, const Job& job, int worker, int workers)
    : Actor(system, stage, "loader"),
      job_(job),
      deal_{worker, workers, job.options().accumulate},
      order_(job.train_set(), job.options().batches, job.options().seed) {
  if (job.options().total_steps == 0) begin_review_if_due();
}

bool Loader::fire() {
  if (!tasks.has_credit() || (!review_ && step_ == job_.options().total_steps)) return false;
  tasks.send(review_ ? next_of_review(*review_) : next_step());
  return true;
}

Task Loader::next_step() {
  ++step_;
  begin_review_if_due();
  const config::Network& network = job_.network();
  return {Task::Kind::kTrain, step_,
          make_share(network, deal_pieces(network, job_.train_set(), order_.examples(step_), deal_,
                                          job_.options().noise(step_)))};
}

Task Loader::next_of_review(Sweep& sweep) {
  if (!sweep.is_done())
    return {Task::Kind::kScore, step_, make_share(job_.network(), sweep.next())};
  review_.reset();
  return {Task::Kind::kReview, step_, make_share(job_.network(), {})};
}

void Loader::begin_review_if_due() {
  const config::TrainOptions& options = job_.options();
  if (step_ % options.eval_every_steps != 0 && step_ != options.total_steps) return;
  review_.emplace(job_.network(), job_.dev_set(), deal_, options.batches.size);
}

}  // namespace troupe
