#include "dist/train/exchange.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/activity.h"
#include "core/base/seconds.h"
#include "dist/shard/model_writer.h"
#include "dist/train/saved_states.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

comm::Communicator peers_of(comm::Communicator& ranks, Cluster cluster) {
  const bool is_worker = cluster.is_worker(ranks.rank());
  std::vector<int> members(is_worker ? cluster.workers : cluster.servers);
  std::iota(members.begin(), members.end(), is_worker ? 0 : cluster.workers);
  return ranks.group(members);
}

void fill_shares(Shard& shard, const Job& job, const checkpoint::Checkpoint* resumed) {
  for (const Loan& loan : shard.lend()) {
    loan.visit([&](auto& share, Stream& stream) {
      if (job.saved_weights() != nullptr) return share.load(*job.saved_weights(), stream);
      share.prepare(job.options().optimizer, stream);
      if (resumed == nullptr || share.spec().admission) {
        share.initialize(job.options().seed, stream);
      }
      if (resumed != nullptr) return resumed->restore(share, stream);
      job.give_start(share, stream);
    });
  }
}

}  // namespace

Exchange::Exchange(actor::System& system, int stage, const Job& job, const Plan& plan, Rank rank,
                   RunPlaces places)
    : Actor(system, stage, "exchange"),
      job_(job),
      options_(job.options()),
      requests_(rank.requests),
      stream_(rank.device.create_stream()),
      host_stream_(rank.device.is_host() ? nullptr : rank.host.create_stream()),
      peers_(peers_of(rank.ranks, plan.cluster)),
      context_{job.inventory(),
               options_,
               plan,
               rank.ranks,
               peers_,
               *stream_,
               host_stream_ ? *host_stream_ : *stream_},
      best_model_(places.model),
      shard_(context_),
      checkpointer_(context_, shard_, std::move(places.checkpoints)),
      totals_(rank.device, DType::kFloat64, context_.lanes(), 2),
      state_(std::move(places.start)),
      checkpoint_step_(state_.step) {
  fill_shares(shard_, job, places.resumed);
}

// Which collective comes next never depends on what has arrived: it waits for that one thing.
bool Exchange::fire() {
  if (!reports.has_credit()) return false;
  if (tend_checkpoint()) return true;
  if (has_ended_ || asked_checkpoint_) return false;
  if (!announced_) return announce();
  const int may_stay_open = announced_->trains() ? options_.staleness : 0;
  return std::ssize(open_) <= may_stay_open ? start(*announced_) : take_contribution();
}

bool Exchange::announce() {
  if (!step_began_) step_began_ = Clock::now();
  if (!tasks.has_message()) return false;
  // Waiting here for another rank would keep Compute from its turn.
  if (!open_.empty() && !contributions.has_message() &&
      takes_turns(context_.plan, context_.ranks)) {
    return false;
  }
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
    const Activity activity("the pull of weights", work_on(stream_->device()));
    const int lane = std::exchange(next_lane_, (next_lane_ + 1) % context_.lanes());
    open_.push_back({task.trains(), task.step, lane, task.step - 1 - state_.step});
    const View totals = totals_.view().slice_rows(lane, 1);
    stream_->launch(kernels::fill(totals, 0));
    PulledTask work = shard_.pull(std::move(task), lane);
    work.loss = totals.slice_cols(0, 1);
    work.forgets_states = state_.skipped_in_a_row > 0;
    work.ready = stream_->record();
    pulled.send(std::move(work));
  }
  announced_.reset();
  return true;
}

bool Exchange::take_contribution() {
  if (context_.is_worker() && !contributions.has_message()) return false;
  const bool is_last = !context_.is_worker() || contributions.front().is_last;
  const OpenTask& task = open_.front();
  if (is_last && task.trains && checkpointer_.holds_update(options_.schedule.rate(task.step))) {
    return false;
  }
  const Activity activity(task.trains ? "the update of the weights" : "an evaluation",
                          work_on(stream_->device()));
  Contribution mine;
  if (context_.is_worker()) {
    mine = std::move(contributions.front());
    contributions.release();
    stream_->wait(mine.ready);
  }
  is_last ? finish(mine) : shard_.sum_next_bucket();
  return true;
}

void Exchange::finish(const Contribution& mine) {
  const OpenTask task = open_.front();
  open_.pop_front();
  task.trains ? finish_step(task, mine) : finish_scoring(mine);
  shard_.end_task();
}

void Exchange::finish_step(const OpenTask& task, const Contribution& mine) {
  std::array counts{mine.counts.loss_terms, mine.counts.examples, mine.counts.tokens};
  std::vector<double> votes = my_votes();
  const GradientSummary gradient =
      shard_.sum_gradients(task.lane, totals_.view().slice_rows(task.lane, 1), counts, votes);
  const auto [terms, examples, tokens] = counts;

  const double rate = options_.schedule.rate(task.step);
  if (gradient.finite) shard_.update({++state_.updates, rate, gradient.scale});
  state_.step = task.step;
  state_.skipped_in_a_row = gradient.finite ? 0 : state_.skipped_in_a_row + 1;
  carried_ = gradient.finite ? mine.carried : CarriedStates();
  note_step(task.step);

  const Clock::time_point now = Clock::now();
  const Seconds time = now - std::exchange(step_began_, now).value_or(now);
  checkpoint::Totals& totals = state_.totals;
  totals = {totals.examples + static_cast<Index>(examples),
            totals.tokens + static_cast<Index>(tokens),
            totals.seconds + time.count(),
            totals.skipped_steps + (gradient.finite ? 0 : 1),
            std::max(totals.max_staleness, task.staleness),
            gradient.loss};
  reports.send(StepReport{task.step, rate, gradient, totals});

  if (has_diverged()) return end_run();
  const Index period = options_.checkpoints.every_steps;
  if (period > 0 && task.step % period == 0) owes_checkpoint_ = true;
  if (gradient.finite) checkpointer_.confirm(task.step - 1 - task.staleness);
  follow(votes);
}

void Exchange::finish_scoring(const Contribution& mine) {
  dev_scores_.add(mine.scores, context_, shard_);
  // An evaluation may take longer than a scheduler waits after its SIGTERM.
  if (job_.saved_weights() != nullptr) return;
  std::vector<double> votes = my_votes();
  context_.ranks.allreduce(votes, "a batch of an evaluation");
  follow(votes);
}

void Exchange::review(Index step) {
  const Activity activity("the saving of the model", work_on(stream_->device()));
  EarlyStopping early_stopping(dev_scores_.higher_is_better(), options_.patience,
                               state_.early_stopping);
  Verdict verdict{.step = step, .save = step == options_.total_steps};
  if (job_.dev_set().size() > 0) {
    dev_scores_.finish(context_.ranks);
    if (job_.saved_weights() != nullptr) return end_run();
    verdict.dev = dev_scores_.metrics();
    verdict.save = early_stopping.observe(dev_scores_.watched(), dev_scores_.loss());
  }
  const bool is_last = step == options_.total_steps || early_stopping.should_stop();
  // Before the verdict changes the state: a longer run would not have had this review.
  if (is_last && options_.checkpoints.at_end) ask_for_checkpoint();
  state_.early_stopping = early_stopping.record();
  if (verdict.save) save_model(verdict.dev);
  reports.send(std::move(verdict));
  step_began_.reset();
  if (is_last) end_run();
}

void Exchange::save_model(Metrics dev) {
  constexpr std::string_view kWhat = "the saving of the model";
  const bool is_first = context_.rank() == 0;
  const Path weights = weights_file(best_model_->folder());
  const std::optional<checkpoint::SavedModel>& old = state_.saved_model;
  context_.ranks.agree(kWhat, [&] {
    // Only a checkpoint of a later step counts on the old weights.
    if (is_first && old && checkpoint_step_ > old->step) {
      checkpointer_.store().retire(weights, old->step);
    }
  });
  state_.saved_model = {state_.step, std::move(dev),
                        write_weights(context_, shard_.lend(), weights)};
  context_.ranks.agree(kWhat, [&] {
    if (is_first) best_model_->take_up();
  });
}

void Exchange::end_run() {
  has_ended_ = true;
  if (state_.skipped_in_a_row == 0) checkpointer_.confirm(state_.step);  // No later step will.
  tasks.close();
  if (context_.is_worker()) contributions.close();
}

// A short run whose every step was skipped has diverged too.
bool Exchange::has_diverged() const {
  return state_.skipped_in_a_row > 0 &&
         state_.skipped_in_a_row >=
             std::min<Index>(options_.max_skipped_steps, options_.total_steps);
}

bool Exchange::tend_checkpoint() {
  if (receipts.has_message()) {
    checkpointer_.take(std::move(receipts.front()));
    receipts.release();
  }
  if (!orders.has_credit()) return false;
  if (std::optional<checkpoint::Order> order = checkpointer_.next_order()) {
    orders.send(*std::move(order));
  } else if (checkpointer_.is_sealed() && (asked_checkpoint_ || has_ended_)) {
    checkpointer_.commit();  // All ranks wait here, so they need no vote.
  } else if (asked_checkpoint_ && !checkpointer_.is_open()) {
    checkpointer_.begin(*asked_checkpoint_, to_chunks(carried_, *stream_));
    asked_checkpoint_.reset();
    checkpoint_time_ = Clock::now();
  } else {
    return false;
  }
  return true;
}

void Exchange::ask_for_checkpoint() {
  owes_checkpoint_ = false;
  if (std::exchange(checkpoint_step_, state_.step) != state_.step) asked_checkpoint_ = state_;
}

std::vector<double> Exchange::my_votes() const {
  const double period = options_.checkpoints.every_s;
  const bool is_due =
      context_.rank() == 0 && period > 0 && Clock::now() - checkpoint_time_ >= Seconds(period);
  std::vector<double> votes(kVotes);
  votes[kSave] = !checkpointer_.is_open() && (is_due || requests_.save) ? 1 : 0;
  votes[kStop] = requests_.stop ? 1 : 0;
  votes[kStillWriting] = checkpointer_.is_sealed() ? 0 : 1;
  return votes;
}

void Exchange::follow(std::span<const double> votes) {
  if (votes[kStillWriting] == 0) checkpointer_.commit();
  if (votes[kSave] > 0) {
    requests_.save = false;
    owes_checkpoint_ = true;
  }
  if (votes[kStop] > 0 || (owes_checkpoint_ && state_.skipped_in_a_row == 0)) ask_for_checkpoint();
  if (votes[kStop] == 0) return;
  was_stopped_ = true;
  end_run();
}

}  // namespace troupe
