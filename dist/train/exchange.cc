#include "dist/train/exchange.h"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"

namespace troupe {

Exchange::Exchange(actor::System& system, int stage, const Job& job, comm::Communicator& workers,
                   Device& device)
    : Actor(system, stage, "exchange"),
      job_(job),
      workers_(workers),
      stream_(device.create_stream()),
      squares_(device, DType::kFloat64, 1, 1),
      early_stopping_(nn::higher_is_better(job.options().metric), job.options().patience) {}

void Exchange::check_converged() const {
  if (!has_diverged()) return;
  throw Error(
      "training diverged: the loss or the gradient was not finite in steps {} to {}. Try a lower "
      "rate, or train.clip_norm",
      last_step_ - skipped_in_a_row_ + 1, last_step_);
}

bool Exchange::fire() {
  if (!contributions.has_message() || !to_shard.has_credit() || !to_compute.has_credit()) {
    return false;
  }
  const Contribution& mine = contributions.front();
  const Outcome outcome =
      mine.gradients ? step(mine.step, mine.tally, *mine.gradients) : review(mine.step, mine.tally);
  contributions.release();
  to_shard.send(outcome);
  to_compute.send(outcome);
  return true;
}

Outcome Exchange::step(Index step, nn::Tally tally, const Gradients& mine) {
  using enum nn::Tally::Sum;
  workers_.allreduce(tally.sums(), fmt::format("the loss of step {}", step));
  sum_dense(mine.dense);
  const Gradients sums{mine.dense, sum_tables(mine.tables)};

  // Every rank holds the same sums, so they agree on the norm without another word.
  const config::TrainOptions& options = job_.options();
  const StepReport report{.step = step,
                          .examples = static_cast<Index>(tally[kExamples]),
                          .tokens = static_cast<Index>(tally[kTokens]),
                          .rate = options.schedule.rate(step),
                          .gradient = summarize_gradient(tally[kLoss], tally[kLossTerms],
                                                         sum_of_squares(sums), options.clip_norm)};
  last_step_ = step;
  skipped_in_a_row_ = report.gradient.finite ? 0 : skipped_in_a_row_ + 1;
  if (report.gradient.finite) ++updates_;
  return {Update{report, {updates_, report.rate, report.gradient.scale}, sums}, has_diverged()};
}

Outcome Exchange::review(Index step, nn::Tally tally) {
  if (job_.dev_set().size() == 0) {
    return {Verdict{.step = step, .save = step == job_.options().total_steps}};
  }
  const nn::Metrics metrics = sum_metrics(job_.network().task, tally, workers_);
  const bool is_finite = std::isfinite(nn::metric_named(metrics, "loss"));
  const bool is_best =
      early_stopping_.observe(is_finite ? nn::metric_named(metrics, job_.options().metric) : NAN);
  return {Verdict{step, metrics, is_best}, early_stopping_.should_stop()};
}

void Exchange::sum_dense(View dense) {
  const Index bucket = ceil_div(job_.options().bucket_bytes, size_of(dense.dtype));
  for (Index first = 0; first < dense.cols; first += bucket) {
    workers_.allreduce(dense.slice_cols(first, std::min(bucket, dense.cols - first)), *stream_,
                       "the dense gradients");
  }
}

std::vector<RowGradient> Exchange::sum_tables(const std::vector<RowGradient>& mine) {
  std::vector<Index> my_counts;
  for (const RowGradient& table : mine) my_counts.push_back(table.values.rows);
  const std::vector<Index> all_counts = workers_.allgather<Index>(my_counts, "the counts of rows");

  std::vector<RowGradient> sums;
  for (const RowGradient& table : mine) {
    std::vector<Index> counts;
    for (std::size_t at = sums.size(); at < all_counts.size(); at += mine.size()) {
      counts.push_back(all_counts[at]);
    }
    RowReducer& reducer =
        reducers_
            .try_emplace(table.parameter, stream_->device(), table.values.dtype, table.values.cols)
            .first->second;
    sums.push_back(reducer.reduce(table, counts, workers_, *stream_));
  }
  return sums;
}

double Exchange::sum_of_squares(const Gradients& gradients) {
  stream_->launch(kernels::fill(squares_.view(), 0));
  stream_->launch(kernels::AddUp{gradients.dense, squares_.view(), true});
  for (const RowGradient& table : gradients.tables) {
    stream_->launch(kernels::AddUp{table.values, squares_.view(), true});
  }
  return read_values(*stream_, squares_.view()).front();
}

// A short run whose every step was skipped has diverged too.
bool Exchange::has_diverged() const {
  return skipped_in_a_row_ > 0 &&
         skipped_in_a_row_ >=
             std::min<Index>(job_.options().max_skipped_steps, job_.options().total_steps);
}

nn::Metrics sum_metrics(nn::Task task, nn::Tally mine, comm::Communicator& workers) {
  workers.allreduce(mine.sums(), "the scores of an evaluation");
  return nn::compute_metrics(task, mine);
}

}  // namespace troupe
