#include "dist/train/reviewer.h"

#include <utility>

#include "core/report/json.h"
#include "dist/shard/model_writer.h"

namespace troupe {

std::string Verdict::to_line() const {
  return Json{{"step", step}, {"epoch", epoch}, {"dev", to_json(dev)}, {"best", save}}.dump();
}

void Reviewer::finish_batch(const BatchScores& mine) {
  dev_scores_.add(mine, step_.context(), step_.shard());
  step_.close();
  // An evaluation may take longer than a scheduler waits after its SIGTERM.
  if (best_model_ != nullptr) step_.vote("a batch of an evaluation");
}

Reviewer::Review Reviewer::review(Index step) {
  const config::TrainOptions& options = job_.options();
  EarlyStopping early_stopping(dev_scores_.higher_is_better(), options.patience,
                               step_.state().early_stopping);
  Verdict verdict{.step = step,
                  .epoch = ceil_div(step, options.steps_per_epoch),
                  .save = step == options.total_steps};
  if (job_.dev_set().size() > 0) {
    dev_scores_.finish(step_.context().ranks);
    if (best_model_ == nullptr) return {.ends_run = true};
    verdict.dev = dev_scores_.metrics();
    verdict.save = early_stopping.observe(dev_scores_.watched(), dev_scores_.loss());
  }
  const bool is_last =
      is_ended_by_referee(verdict) || step == options.total_steps || early_stopping.should_stop();
  // Before the verdict changes the state: a longer run would not have had this review.
  if (is_last && options.checkpoints.at_end) step_.checkpoints().ask();
  step_.state().early_stopping = early_stopping.record();
  if (verdict.save) save_model(verdict.dev);
  return {std::move(verdict), is_last};
}

bool Reviewer::is_ended_by_referee(const Verdict& verdict) {
  if (referee_ == nullptr || verdict.dev.empty()) return false;
  constexpr std::string_view kWhat = "the callback";
  std::array<double, 1> ends{};
  if (step_.context().rank() == 0) {
    const Activity activity(kWhat, Activity::Kind::kTrusted);
    ends.front() = (*referee_)(verdict.to_line()) ? 1 : 0;
  }
  step_.context().ranks.allreduce(ends, kWhat);
  return ends.front() > 0;
}

void Reviewer::save_model(Metrics dev) {
  constexpr std::string_view kWhat = "the saving of the model";
  const RouteContext& context = step_.context();
  const bool is_first = context.rank() == 0;
  const Path weights = weights_file(best_model_->folder());
  std::optional<checkpoint::SavedModel>& saved = step_.state().saved_model;
  context.ranks.agree(kWhat, [&] {
    // Only a checkpoint of a later step counts on the old weights.
    if (is_first && saved && step_.checkpoints().last_step() > saved->step) {
      step_.checkpoints().store().retire(weights, saved->step);
    }
  });
  saved = {step_.state().step, std::move(dev),
           write_weights(context, step_.shard().lend(), weights)};
  context.ranks.agree(kWhat, [&] {
    if (is_first) best_model_->take_up(*saved);
  });
}

}  // namespace troupe
