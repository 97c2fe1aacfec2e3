#include "dist/train/loader.h"

namespace troupe {

Loader::Loader(actor::System& system, int stage, const Job& job, int worker, int workers)
    : Actor(system, stage, "loader"),
      job_(job),
      deal_{worker, workers, job.options().accumulate},
      train_order_(job.train_set(), job.options().batches, job.options().seed),
      dev_order_(job.dev_set(), config::scoring_batches(job.model().document, workers)) {
  if (job.options().total_steps == 0) dev_batch_ = 0;
}

bool Loader::fire() {
  if (!tasks.has_credit() || (!dev_batch_ && step_ == job_.options().total_steps)) return false;
  tasks.send(dev_batch_ ? next_of_review(*dev_batch_) : next_step());
  return true;
}

Task Loader::next_step() {
  const config::TrainOptions& options = job_.options();
  ++step_;
  if (options.reviews_after(step_)) dev_batch_ = 0;
  const RandomKey noise = options.noise(step_);
  std::vector<data::Batch> batches = train_order_.pieces(step_ - 1, deal_, noise);
  return {Task::Kind::kTrain, step_,
          deduplicate(job_.network(), make_pieces(job_.network(), std::move(batches), noise))};
}

Task Loader::next_of_review(Index& dev_batch) {
  const config::Network& network = job_.network();
  if (dev_batch == dev_order_.batch_count()) {
    dev_batch_.reset();
    return {Task::Kind::kReview, step_, deduplicate(network, {})};
  }
  std::vector<Piece> pieces = make_pieces(network, dev_order_.pieces(dev_batch++, deal_));
  // A search looks up rows that nobody knows beforehand, and an exact softmax reads them all.
  return {Task::Kind::kScore, step_,
          network.step ? Share{std::move(pieces)} : deduplicate(network, std::move(pieces))};
}

}  // namespace troupe
