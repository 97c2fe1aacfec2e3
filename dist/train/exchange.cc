#include "dist/train/exchange.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "dist/train/model_writer.h"
#include "dist/train/shard_scores.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

comm::Communicator peers_of(comm::Communicator& ranks, Cluster cluster) {
  const bool is_worker = cluster.is_worker(ranks.rank());
  std::vector<int> members(is_worker ? cluster.workers : cluster.servers);
  std::iota(members.begin(), members.end(), is_worker ? 0 : cluster.workers);
  return ranks.group(members);
}

nn::Tally sum_tallies(nn::Tally mine, comm::Communicator& ranks) {
  constexpr std::string_view kWhat = "the scores of an evaluation";
  ranks.allreduce(mine.sums(), kWhat);
  std::vector<nn::Tally::BinaryScore>& scores = mine.binary_scores();
  const std::vector<Index> counts = ranks.allgather<Index>(std::array{std::ssize(scores)}, kWhat);
  scores = ranks.allgather<nn::Tally::BinaryScore>(scores, counts, kWhat);
  return mine;
}

}  // namespace

Exchange::Exchange(actor::System& system, int stage, const Job& job, const Plan& plan, Rank rank,
                   Path model_folder)
    : Actor(system, stage, "exchange"),
      stream_(rank.device.create_stream()),
      host_stream_(rank.device.is_host() ? nullptr : rank.host.create_stream()),
      peers_(peers_of(rank.ranks, plan.cluster)),
      context_{job, plan, rank.ranks, peers_, *stream_, host_stream_ ? *host_stream_ : *stream_},
      options_(job.options()),
      model_folder_(std::move(model_folder)),
      shard_(context_),
      totals_(rank.device, DType::kFloat64, context_.lanes(), 2),
      early_stopping_(nn::higher_is_better(options_.metric), options_.patience) {}

void Exchange::check_converged() const {
  if (!has_diverged()) return;
  throw Error(
      "training diverged: the loss or the gradient was not finite in steps {} to {}. Try a lower "
      "rate, or train.clip_norm",
      last_step_ - skipped_in_a_row_ + 1, last_step_);
}

// What comes next never depends on what has arrived: it waits for that one thing.
bool Exchange::fire() {
  if (has_ended_ || !reports.has_credit()) return false;
  if (!announced_) return announce();
  const int may_stay_open = announced_->trains() ? options_.staleness : 0;
  return std::ssize(open_) <= may_stay_open ? start(*announced_) : take_contribution();
}

bool Exchange::announce() {
  if (!step_began_) step_began_ = Clock::now();
  if (!tasks.has_message()) return false;
  const Task& task = announced_.emplace(std::move(tasks.front()));
  tasks.release();
  if (task.kind != Task::Kind::kReview) shard_.announce(task);
  return true;
}

bool Exchange::start(Task& task) {
  if (!pulled.has_credit()) return false;
  if (task.kind == Task::Kind::kReview) {
    review(task.step);
  } else {
    const int lane = std::exchange(next_lane_, (next_lane_ + 1) % context_.lanes());
    open_.push_back({task.trains(), task.step, lane, task.step - 1 - last_step_});
    const View totals = totals_.view().slice_rows(lane, 1);
    stream_->launch(kernels::fill(totals, 0));
    PulledTask work = shard_.pull(std::move(task), lane);
    work.loss = totals.slice_cols(0, 1);
    work.forgets_states = skipped_in_a_row_ > 0;
    work.ready = stream_->record();
    pulled.send(std::move(work));
  }
  announced_.reset();
  return true;
}

bool Exchange::take_contribution() {
  if (!context_.is_worker()) {
    finish({});
  } else if (contributions.has_message()) {
    const Contribution mine = std::move(contributions.front());
    contributions.release();
    stream_->wait(mine.ready);
    mine.is_last ? finish(mine) : shard_.sum_next_bucket();
  } else {
    return false;
  }
  return true;
}

void Exchange::finish(const Contribution& mine) {
  const OpenTask task = open_.front();
  open_.pop_front();
  task.trains ? finish_step(task, mine.tally) : finish_scoring(task, mine);
  shard_.end_task();
  if (has_diverged()) end_run();
}

void Exchange::finish_step(const OpenTask& task, const nn::Tally& mine) {
  using enum nn::Tally::Sum;
  const View totals = totals_.view().slice_rows(task.lane, 1);
  shard_.sum_gradients(task.lane, totals.slice_cols(1, 1));
  const std::vector<double> own = read_values(*stream_, totals);
  std::array sums{own[0], own[1], mine[kLossTerms], mine[kExamples], mine[kTokens]};
  context_.ranks.allreduce(sums, fmt::format("the loss of step {}", task.step));
  const auto [loss, squares, terms, examples, tokens] = sums;

  const GradientSummary gradient = summarize_gradient(loss, terms, squares, options_.clip_norm);
  const double rate = options_.schedule.rate(task.step);
  if (gradient.finite) shard_.update({++updates_, rate, gradient.scale});
  last_step_ = task.step;
  skipped_in_a_row_ = gradient.finite ? 0 : skipped_in_a_row_ + 1;

  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double> time = now - std::exchange(step_began_, now).value_or(now);
  reports.send(StepReport{task.step, static_cast<Index>(examples), static_cast<Index>(tokens), rate,
                          gradient, task.staleness, time.count()});
}

void Exchange::finish_scoring(const OpenTask& task, const Contribution& mine) {
  dev_tally_ += mine.tally;
  dev_tally_[nn::Tally::kLoss] +=
      read_values(*stream_, totals_.view().slice_rows(task.lane, 1)).front();
  const config::Network& network = context_.job.network();
  if (!network.queries || !network.has_sparse_output()) return;
  nn::tally_scores(mine.queries, score_across_shards(context_, shard_.lend(), mine.queries),
                   dev_tally_);
}

void Exchange::review(Index step) {
  const Job& job = context_.job;
  Verdict verdict{.step = step, .save = step == options_.total_steps};
  if (job.dev_set().size() > 0) {
    last_metrics_ = nn::compute_metrics(job.network().task,
                                        sum_tallies(std::exchange(dev_tally_, {}), context_.ranks));
    if (job.saved_weights() != nullptr) return end_run();
    verdict.dev = last_metrics_;
    verdict.save = early_stopping_.observe(nn::metric_named(last_metrics_, options_.metric),
                                           nn::metric_named(last_metrics_, "loss"));
  }
  if (verdict.save) write_model(context_, shard_.lend(), model_folder_);
  reports.send(std::move(verdict));
  step_began_.reset();
  if (step == options_.total_steps || early_stopping_.should_stop()) end_run();
}

void Exchange::end_run() {
  has_ended_ = true;
  tasks.close();
  if (context_.is_worker()) contributions.close();
}

// A short run whose every step was skipped has diverged too.
bool Exchange::has_diverged() const {
  return skipped_in_a_row_ > 0 &&
         skipped_in_a_row_ >= std::min<Index>(options_.max_skipped_steps, options_.total_steps);
}

}  // namespace troupe
