#include "dist/train/reporter.h"

#include <cmath>

#include "core/base/seconds.h"
#include "core/report/figures.h"
#include "core/report/json.h"

namespace troupe {
namespace {

constexpr auto kRefreshPeriod = std::chrono::milliseconds(250);
constexpr double kWeightOfNewLoss = 0.05;
constexpr std::string_view kDevTags = "dev/";

}  // namespace

// A disk that is full for a while is no reason to lose the run.
template <class Write>
void Reporter::try_to_log(const Write& write) {
  try {
    write();
  } catch (const std::exception& error) {
    if (std::exchange(has_lost_logs_, true)) return;
    console_.print(fmt::format("warning: the logs will have gaps: {}", error.what()));
  }
}

Reporter::Reporter(actor::System& system, int stage, const Job& job, const ReportTarget& target,
                   const checkpoint::RunState& start)
    : Actor(system, stage, "reporter"),
      job_(job),
      target_(target),
      console_(target.rank.console),
      first_step_(start.step),
      checkpoint_step_(start.step),
      last_{.step = start.step, .totals = start.totals} {
  target.folder.write_status(status("running"));
  metrics_ = std::make_unique<File>(File::append(target.paths.metrics()));
  const auto keeps = [&](Index step, std::string_view tag) {
    return precedes_checkpoint(step, tag.starts_with(kDevTags), start.step);
  };
  events_ = std::make_unique<report::EventLog>(target.paths.folder, keeps);
  every(kRefreshPeriod, [this] {
    target_.folder.check_held();
    try_to_log([&] { target_.folder.write_status(status("running")); });
    show_progress();
  });
}

std::string Reporter::finish(const checkpoint::RunState& state, Index bytes_sent,
                             const std::vector<double>& peak_rss_mb, CacheCounts cache) {
  const checkpoint::Totals& totals = state.totals;
  const checkpoint::SavedModel saved = state.saved_model.value_or(checkpoint::SavedModel());
  Json summary{{"steps", state.step},
               {"examples", totals.examples},
               {"tokens", totals.tokens},
               {"seconds", totals.seconds},
               {"examples_per_s", per_second(totals.examples)},
               {"tokens_per_s", per_second(totals.tokens)},
               {"loss", state.step == 0 ? Json() : Json(totals.last_loss)},
               {"dev", to_json(saved.dev)},
               {"saved_step", saved.step},
               {"skipped_steps", totals.skipped_steps},
               {"max_staleness", totals.max_staleness},
               {"restarts", target_.restarts},
               {"bytes_sent", bytes_sent},
               {"peak_rss_mb", peak_rss_mb}};
  if (cache.asked > 0) {
    const double rate = static_cast<double>(cache.found) / static_cast<double>(cache.asked);
    summary["cache_hit_rate"] = rate;
    console_.print(
        fmt::format("the cache had {:.1f}% of the rows that steps wanted from it", 100 * rate));
  }
  replace_file(target_.paths.summary(), summary.dump(2) + "\n");
  conclude("done");

  if (state.step < job_.options().total_steps) {
    const Index patience = job_.options().patience;
    const bool has_stalled = patience > 0 && state.early_stopping.since_best >= patience;
    console_.print(has_stalled ? fmt::format("stopped early: no better dev {} in {} evaluations",
                                             job_.options().metric, patience)
                               : "stopped early by the callback");
  }
  console_.print(fmt::format("trained {} steps in {} at {} tokens/s; the model of step {} is in {}",
                             state.step, format_duration(totals.seconds),
                             format_count(per_second(totals.tokens)), saved.step,
                             target_.paths.model().string()));
  return summary.dump();
}

void Reporter::mark_stopped() {
  conclude("stopped");
  console_.print(fmt::format("stopped after step {}; --resume goes on from there", last_.step));
}

void Reporter::mark_failed(std::string_view error) {
  const std::vector<Index> checkpoints = target_.paths.checkpoints().steps();
  checkpoint_step_ = checkpoints.empty() ? 0 : checkpoints.front();
  conclude("failed", error);
}

void Reporter::conclude(std::string_view state, std::string_view error) {
  RunStatus last = status(state);
  last.error = error;
  const ReportDetails details{job_, target_, first_step_};
  try_to_log([&] {
    target_.folder.write_status(last);
    write_run_report(target_.paths, last, &details);
  });
}

bool Reporter::fire() {
  if (!reports.has_message() && !outcomes.has_message()) return false;
  const Activity activity("the logs");
  if (reports.has_message()) {
    std::visit([&](const auto& report) { record(report); }, reports.front());
    reports.release();
  } else {
    record(outcomes.front());
    outcomes.release();
  }
  return true;
}

void Reporter::record(const StepReport& report) {
  last_ = report;
  const GradientSummary& gradient = report.gradient;
  if (gradient.finite) {
    smoothed_loss_ =
        std::lerp(smoothed_loss_.value_or(gradient.loss), gradient.loss, kWeightOfNewLoss);
  } else {
    console_.print(fmt::format("warning: step {} was skipped: its loss or gradient is not finite",
                               report.step));
  }

  const config::TrainOptions& options = job_.options();
  const bool is_due =
      report.step % options.log_every_steps == 0 || report.step == options.total_steps;
  if (!is_due && gradient.finite) return;
  Json line{{"step", report.step},
            {"epoch", epoch()},
            {"loss", gradient.loss},
            {"rate", report.rate},
            {"gradient_norm", gradient.norm},
            {"seconds", report.totals.seconds},
            {"tokens_per_s", per_second(report.totals.tokens)}};
  if (!gradient.finite) line["skipped"] = true;
  report::Scalars scalars;
  for (const char* key : {"loss", "rate", "gradient_norm", "tokens_per_s"}) {
    scalars.emplace_back(fmt::format("train/{}", key), line[key]);
  }
  log(line.dump(), report.step, scalars);
}

void Reporter::log(const std::string& line, Index step, const report::Scalars& scalars) {
  try_to_log([&] {
    metrics_->write(line + "\n");
    events_->add(step, scalars);
  });
}

void Reporter::record(const Verdict& verdict) {
  std::string text = fmt::format("epoch {}  step {}", verdict.epoch, verdict.step);
  if (smoothed_loss_) text += fmt::format("  loss {:.4f}", *smoothed_loss_);
  if (!verdict.dev.empty()) {
    report::Scalars scalars;
    text += "  dev:";
    for (const auto& [name, value] : distinct_metrics(verdict.dev)) {
      text += fmt::format(" {} {:.4f} ", name, value);
      scalars.emplace_back(fmt::format("{}{}", kDevTags, name), value);
    }
    log(verdict.to_line(), verdict.step, scalars);
    text.pop_back();
    if (verdict.save) text += "  (best)";
  }
  console_.print(text);
}

void Reporter::record(const checkpoint::Outcome& outcome) {
  if (outcome.failure.empty()) {
    checkpoint_step_ = outcome.step;
    return;
  }
  console_.print(fmt::format(
      "warning: the checkpoint of step {} was not saved: {}. {}", outcome.step, outcome.failure,
      checkpoint_step_ == 0 ? "There is none to resume from"
                            : fmt::format("That of step {} is still good", checkpoint_step_)));
}

void Reporter::show_progress() {
  if (!smoothed_loss_) return;
  // By the clock on the wall, so that the evaluations to come are counted.
  const double elapsed = Seconds(Clock::now() - began_).count();
  const Index total = job_.options().total_steps;
  console_.show({.step = last_.step,
                 .total_steps = total,
                 .epoch = epoch(),
                 .loss = *smoothed_loss_,
                 .tokens_per_s = per_second(last_.totals.tokens),
                 .seconds_left = elapsed * static_cast<double>(total - last_.step) /
                                 static_cast<double>(last_.step - first_step_)});
}

RunStatus Reporter::status(std::string_view state) const {
  const Rendezvous& rendezvous = target_.rendezvous;
  RunStatus now{std::string(state), last_.step,       job_.options().total_steps,
                checkpoint_step_,   target_.restarts, rendezvous.port};
  now.launch = target_.launch;
  for (int rank = 0; const auto& [host, pid] : rendezvous.processes) {
    now.ranks.push_back({std::string(rendezvous.plan.cluster.role(rank++)), host, pid});
  }
  return now;
}

double Reporter::per_second(Index count) const {
  return last_.totals.seconds > 0 ? static_cast<double>(count) / last_.totals.seconds : 0;
}

Index Reporter::epoch() const { return ceil_div(last_.step, job_.options().steps_per_epoch); }

}  // namespace troupe
