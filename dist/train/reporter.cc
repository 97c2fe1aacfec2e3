#include "dist/train/reporter.h"

#include <algorithm>
#include <cmath>

#include "dist/train/json.h"

namespace troupe {
namespace {

constexpr auto kRefreshPeriod = std::chrono::milliseconds(250);
constexpr double kWeightOfNewLoss = 0.05;

}  // namespace

Reporter::Reporter(actor::System& system, int stage, const Job& job, const RunFolder& folder,
                   const Gathering& gathering, Console& console)
    : Actor(system, stage, "reporter"),
      job_(job),
      folder_(folder),
      gathering_(gathering),
      console_(console),
      metrics_(File::create(folder.metrics_file())) {
  write_status("running");
  every(kRefreshPeriod, [this] {
    write_status("running");
    show_progress();
  });
}

std::string Reporter::finish(Index bytes_sent, const std::vector<double>& peak_rss_mb) {
  const Json summary{{"steps", last_.step},
                     {"examples", totals_.examples},
                     {"tokens", totals_.tokens},
                     {"seconds", totals_.seconds},
                     {"examples_per_s", per_second(totals_.examples)},
                     {"tokens_per_s", per_second(totals_.tokens)},
                     {"loss", last_.step == 0 ? Json() : Json(last_.gradient.loss)},
                     {"dev", saved_.dev ? to_json(*saved_.dev) : Json()},
                     {"saved_step", saved_.step},
                     {"skipped_steps", totals_.skipped_steps},
                     {"max_staleness", totals_.max_staleness},
                     {"restarts", 0},
                     {"bytes_sent", bytes_sent},
                     {"peak_rss_mb", peak_rss_mb}};
  replace_file(folder_.summary_file(), summary.dump(2) + "\n");
  write_status("done");

  if (last_.step < job_.options().total_steps) {
    console_.print(fmt::format("stopped early: no better dev {} in {} evaluations",
                               job_.options().metric, job_.options().patience));
  }
  console_.print(fmt::format("trained {} steps in {} at {} tokens/s; the model of step {} is in {}",
                             last_.step, format_duration(totals_.seconds),
                             format_count(per_second(totals_.tokens)), saved_.step,
                             folder_.model_folder().string()));
  return summary.dump();
}

void Reporter::mark_failed() {
  try {
    write_status("failed");
  } catch (const Error& error) {
    console_.print(error.what());  // The failure of the run matters more, and is on its way up.
  }
}

bool Reporter::fire() {
  if (!reports.has_message()) return false;
  std::visit([&](const auto& report) { record(report); }, reports.front());
  reports.release();
  return true;
}

void Reporter::record(const StepReport& report) {
  last_ = report;
  totals_.examples += report.examples;
  totals_.tokens += report.tokens;
  totals_.seconds += report.seconds;
  totals_.max_staleness = std::max(totals_.max_staleness, report.staleness);
  const GradientSummary& gradient = report.gradient;
  if (gradient.finite) {
    smoothed_loss_ =
        std::lerp(smoothed_loss_.value_or(gradient.loss), gradient.loss, kWeightOfNewLoss);
  } else {
    ++totals_.skipped_steps;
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
            {"seconds", totals_.seconds},
            {"tokens_per_s", per_second(totals_.tokens)}};
  if (!gradient.finite) line["skipped"] = true;
  metrics_.write(line.dump() + "\n");
}

void Reporter::record(const Verdict& verdict) {
  if (verdict.save) saved_ = verdict;
  std::string text = fmt::format("epoch {}  step {}", epoch(), verdict.step);
  if (smoothed_loss_) text += fmt::format("  loss {:.4f}", *smoothed_loss_);
  if (verdict.dev) {
    const Json line{{"step", verdict.step},
                    {"epoch", epoch()},
                    {"dev", to_json(*verdict.dev)},
                    {"best", verdict.save}};
    metrics_.write(line.dump() + "\n");
    text += "  dev:";
    for (const auto& [name, value] : std::span(*verdict.dev).subspan(1)) {
      text += fmt::format(" {} {:.4f} ", name, value);
    }
    text.pop_back();
    if (verdict.save) text += "  (best)";
  }
  console_.print(text);
}

void Reporter::show_progress() {
  if (!smoothed_loss_) return;
  // By the clock on the wall, so that the evaluations to come are counted.
  const double elapsed = std::chrono::duration<double>(Clock::now() - began_).count();
  const Index total = job_.options().total_steps;
  console_.show({.step = last_.step,
                 .total_steps = total,
                 .epoch = epoch(),
                 .loss = *smoothed_loss_,
                 .tokens_per_s = per_second(totals_.tokens),
                 .seconds_left = elapsed * static_cast<double>(total - last_.step) /
                                 static_cast<double>(last_.step)});
}

void Reporter::write_status(std::string_view state) const {
  Json status{{"state", state}, {"step", last_.step}, {"total_steps", job_.options().total_steps}};
  if (gathering_.port != 0) status["coordinator_port"] = gathering_.port;
  for (int rank = 0; const auto& [host, pid] : gathering_.processes) {
    status["ranks"].push_back({{"rank", rank},
                               {"role", gathering_.plan.cluster.role(rank)},
                               {"host", host},
                               {"pid", pid}});
    ++rank;
  }
  replace_file(folder_.status_file(), status.dump() + "\n", Durability::kCached);
}

double Reporter::per_second(Index count) const {
  return totals_.seconds > 0 ? static_cast<double>(count) / totals_.seconds : 0;
}

Index Reporter::epoch() const { return ceil_div(last_.step, job_.options().steps_per_epoch); }

}  // namespace troupe
