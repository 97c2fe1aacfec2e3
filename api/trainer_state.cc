#include "api/trainer_state.h"

#include <limits>

#include "api/identity.h"
#include "core/base/activity.h"
#include "dist/train/rank.h"

namespace troupe::api::detail {
namespace {

template <class Settings>
auto fields_of_settings(Settings& settings) {
  auto& options = settings.options;
  auto& optimizer = options.optimizer;
  return std::tie(optimizer.rule, optimizer.first_decay, optimizer.second_decay, optimizer.epsilon,
                  optimizer.weight_decay, optimizer.decay_mode, options.clip_norm,
                  options.fixed_micro_batches, options.checkpoints.every_steps, settings.folder);
}

}  // namespace

// The program decides when to end, and what to do about steps that are skipped.
TrainerSettings::TrainerSettings() {
  options.total_steps = std::numeric_limits<Index>::max();
  options.max_skipped_steps = std::numeric_limits<int>::max();
  options.bucket_bytes = 1 << 20;
  options.checkpoints.keep = 3;
}

TrainerSettings TrainerSettings::from_json(const Json& json) {
  TrainerSettings settings;
  unpack(json, fields_of_settings(settings));
  return settings;
}

Json TrainerSettings::to_json() const { return pack(fields_of_settings(*this)); }

TrainerState::Held::Held(const ModelState& model, config::TrainOptions with,
                         const CheckpointFolder* folder)
    : worker(model.shared_worker()),
      inventory(model.inventory()),
      options(std::move(with)),
      plan(model.plan()),
      step({inventory, options, plan, worker->ranks(), worker->peers(), worker->stream(),
            worker->stream()},
           folder != nullptr ? folder->target() : CheckpointTarget{checkpoint::Store({})},
           folder != nullptr ? folder->start() : checkpoint::RunState(), worker->requests()),
      gradients(inventory, options, plan, worker->stream()) {}

TrainerState::TrainerState(std::shared_ptr<ModelState> model, TrainerSettings settings)
    : model_(std::move(model)) {
  WorkerState& worker = model_->worker();
  settings.options.seed = model_->seed();
  Facts identity = identity_of(*model_, settings.options.optimizer.rule);
  TrainerSettings comparable = settings;
  if (!settings.folder.empty()) comparable.folder = "a folder";  // Hosts may mount it elsewhere.
  check_workers_agree(*model_, identity, comparable.to_json().dump());
  if (!settings.folder.empty()) {
    folder_.emplace(settings.folder, std::move(identity), worker.ranks());
  }

  held_ =
      std::make_shared<Held>(*model_, std::move(settings.options), folder_ ? &*folder_ : nullptr);
  claim_ = model_->hand_over(held_->step.shard().lend(), held_);
  for (const Loan& loan : held_->step.shard().lend()) {
    loan.visit([&](auto& share, Stream& stream) {
      share.prepare({.rule = UpdateRule::kSgd}, stream);  // Drops an earlier trainer's moments.
      share.prepare(options().optimizer, stream);
    });
  }
  if (folder_) folder_->restore(held_->step.shard());
  dealer_ = std::make_unique<BatchDealer>(held_->step.context());
  worker.begin_training(steps());
}

StepReport TrainerState::take_step(StepPasses& passes, double rate) {
  TrainingStep& step = held_->step;
  comm::Communicator& ranks = step.context().ranks;
  ranks.set_sum_order(options().is_reproducible() ? comm::SumOrder::kTree : comm::SumOrder::kAny);
  Task task{.kind = Task::Kind::kTrain, .step = steps() + 1};
  task.rows = passes.collect_rows(held_->plan);
  step.announce(task);
  const PulledTask pulled = step.pull(std::move(task));
  const auto compute = [&] {
    const Activity activity("a forward and backward pass", work_on(model_->worker().device()));
    if (step.context().is_worker()) passes.run(pulled, held_->gradients);
  };
  try {
    // If one rank's op throws, all do, and so stay in step.
    ranks.size() == 1 ? compute() : ranks.agree("a forward and backward pass", compute);
  } catch (...) {
    step.close();
    throw;
  }
  model_->note_change();
  step.finish({.loss_terms = static_cast<double>(passes.loss_terms())}, rate);
  return step.conclude();  // The program is given the loss.
}

void TrainerState::follow_votes() {
  if (held_->step.checkpoints().is_waiting()) write_checkpoint();
  if (!held_->step.was_stopped()) return;
  if (folder_) model_->worker().stop();
  throw comm::SharedError(
      "the run stopped, but its state was not saved: the trainer has no folder for checkpoints",
      /*is_input_error=*/false);
}

void TrainerState::write_checkpoint() {
  if (folder_) folder_->write(held_->step);
}

}  // namespace troupe::api::detail
