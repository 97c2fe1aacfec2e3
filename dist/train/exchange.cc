#include "dist/train/exchange.h"

#include <utility>

#include "core/base/activity.h"
#include "dist/train/saved_states.h"

namespace troupe {
namespace {

void fill_shares(Shard& shard, const Job& job, const checkpoint::Checkpoint* resumed) {
  for (const Loan& loan : shard.lend()) {
    loan.visit([&](auto& share, Stream& stream) {
      if (job.saved_weights() != nullptr) return share.load(*job.saved_weights(), stream);
      share.prepare(job.options().optimizer_of(share.spec()), stream);
      if (resumed == nullptr) return job.give_start(share, stream);
      if (share.spec().admission) share.initialize(job.options().seed, stream);
      resumed->restore(share, stream);
    });
  }
}

}  // namespace

Exchange::Exchange(actor::System& system, int stage, const Job& job, const Plan& plan, Rank rank,
                   RunPlaces places)
    : Actor(system, stage, "exchange"),
      stream_(rank.device.create_stream()),
      host_stream_(rank.device.is_host() ? nullptr : rank.host.create_stream()),
      peers_(peers_of(rank.ranks, plan.cluster)),
      step_({job.inventory(), job.options(), plan, rank.ranks, peers_, *stream_,
             host_stream_ ? *host_stream_ : *stream_},
            std::move(places.checkpoints), std::move(places.start), rank.requests),
      reviewer_(job, step_, places.model, rank.referee) {
  fill_shares(step_.shard(), job, places.resumed);
  if (places.resumed != nullptr) step_.checkpoints().build_on(*places.resumed);
}

// Which collective comes next never depends on what has arrived: it waits for that one thing.
bool Exchange::fire() {
  if (!reports.has_credit()) return false;
  if (tend_checkpoint()) return true;
  if (has_ended_ || step_.checkpoints().is_waiting()) return false;
  if (!announced_) return announce();
  const int may_stay_open = announced_->trains() ? context().options.staleness : 0;
  return step_.open_tasks() <= may_stay_open ? start(*announced_) : take_contribution();
}

bool Exchange::tend_checkpoint() {
  if (answers.has_message()) {
    step_.checkpoints().take(answers.front());
    answers.release();
    return true;
  }
  if (!orders.has_credit()) return false;
  std::optional<checkpoint::Order> order = step_.checkpoints().next_order(
      /*all_wait=*/has_ended_, [this] { return to_chunks(carried_, *stream_); });
  if (!order) return false;
  orders.send(*std::move(order));
  return true;
}

bool Exchange::announce() {
  step_.resume_clock();
  if (!tasks.has_message()) return false;
  // Waiting here for another rank would keep Compute from its turn.
  if (step_.open_tasks() > 0 && !contributions.has_message() &&
      takes_turns(context().plan, context().ranks)) {
    return false;
  }
  const Task& task = announced_.emplace(std::move(tasks.front()));
  tasks.release();
  if (task.kind != Task::Kind::kReview) step_.announce(task);
  return true;
}

bool Exchange::start(Task& task) {
  if (!task.trains() && step_.must_conclude()) return conclude_step();
  if (!pulled.has_credit()) return false;
  if (task.kind == Task::Kind::kReview) {
    review(task.step);
  } else {
    const Activity activity("the pull of weights", work_on(stream_->device()));
    PulledTask work = step_.pull(std::move(task));
    work.ready = stream_->record();
    pulled.send(std::move(work));
  }
  announced_.reset();
  return true;
}

bool Exchange::take_contribution() {
  const bool is_worker = context().is_worker();
  if (is_worker && !contributions.has_message()) return false;
  const bool is_last = !is_worker || contributions.front().is_last;
  if (is_last && step_.must_conclude()) return conclude_step();
  const bool trains = step_.trains();
  const double rate = trains ? context().options.schedule.rate(step_.state().step + 1) : 0;
  if (is_last && trains && step_.checkpoints().holds_update(rate)) return false;

  const Activity activity(trains ? "the update of the weights" : "an evaluation",
                          work_on(stream_->device()));
  Contribution mine;
  if (is_worker) {
    mine = std::move(contributions.front());
    contributions.release();
    stream_->wait(mine.ready);
  }
  if (!is_last) {
    step_.sum_next_bucket();
  } else if (trains) {
    step_.finish(mine.counts, rate);
    carried_ = std::move(mine.carried);
    if (!step_.runs_ahead()) conclude_step();
  } else {
    reviewer_.finish_batch(mine.scores);
    if (step_.was_stopped()) end_run();
  }
  return true;
}

bool Exchange::conclude_step() {
  const Activity activity("the update of the weights", work_on(stream_->device()));
  const StepReport report = step_.conclude();
  if (!report.gradient.finite) carried_.clear();
  reports.send(report);
  if (step_.was_stopped() || step_.has_diverged()) end_run();
  return true;
}

void Exchange::review(Index step) {
  const Activity activity("the saving of the model", work_on(stream_->device()));
  auto [verdict, ends_run] = reviewer_.review(step);
  if (verdict) reports.send(*std::move(verdict));
  step_.pause_clock();
  if (ends_run) end_run();
}

void Exchange::end_run() {
  has_ended_ = true;
  step_.checkpoints().trust_weights();
  tasks.close();
  if (context().is_worker()) contributions.close();
}

}  // namespace troupe
