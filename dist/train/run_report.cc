#include "dist/train/run_report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "core/base/seconds.h"
#include "core/config/document.h"
#include "core/report/figures.h"
#include "core/report/json.h"
#include "core/report/page.h"
#include "dist/train/error_report.h"

namespace troupe {
namespace {

using report::Chart;
using report::Row;

// The search for errors gets this share of the time of training, within these seconds.
constexpr double kShareForErrors = 0.03;
constexpr double kLeastForErrors = 0.25;
constexpr double kMostForErrors = 10;

/// The lines of metrics.jsonl, by key.
class Curves {
 public:
  explicit Curves(const Path& metrics) {
    std::ifstream lines(metrics);
    for (std::string text; std::getline(lines, text);) {
      note_progress();
      const Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
      if (line.contains("step")) line.contains("dev") ? add_evaluation(line) : add_step(line);
    }
  }

  [[nodiscard]] std::vector<Chart> of_learning() {
    std::vector<Chart> charts{{"Loss", {{"training", points_["loss"]}}}};
    for (const std::string& name : dev_names_) {
      if (name != "loss") charts.push_back({"Dev " + name});
      (name == "loss" ? charts.front() : charts.back()).series.push_back({"dev", dev_[name]});
    }
    charts.push_back({"Learning rate", {{"", points_["rate"]}}});
    charts.push_back({"Gradient norm", {{"", points_["gradient_norm"]}}});
    return charts;
  }

  [[nodiscard]] std::vector<Chart> of_speed() const {
    return {{"Tokens a second", {{"", tokens_per_s_}}},
            {"Milliseconds a step", {{"", step_milliseconds_}}}};
  }

 private:
  struct Totals {
    double steps = 0;
    double seconds = 0;
    double tokens = 0;
  };

  void add_evaluation(const Json& line) {
    for (const auto& [name, value] : distinct_metrics(metrics_in(line["dev"]))) {
      if (std::isnan(value)) continue;
      if (!dev_.contains(name)) dev_names_.push_back(name);
      dev_[name].push_back({line["step"], value});
    }
  }

  void add_step(const Json& line) {
    const double step = line["step"];
    for (const auto& entry : line.items()) {
      if (entry.value().is_number()) points_[entry.key()].push_back({step, entry.value()});
    }
    const double seconds = line.value("seconds", 0.0);
    const Totals now{step, seconds, seconds * line.value("tokens_per_s", 0.0)};
    const Totals before = std::exchange(totals_, now);
    const double time = now.seconds - before.seconds;
    if (time <= 0 || now.steps <= before.steps) return;
    tokens_per_s_.push_back({step, (now.tokens - before.tokens) / time});
    step_milliseconds_.push_back({step, 1e3 * time / (now.steps - before.steps)});
  }

  std::map<std::string, std::vector<report::Point>> points_;
  std::map<std::string, std::vector<report::Point>> dev_;
  std::vector<std::string> dev_names_;  ///< In the order of `eval`.
  std::vector<report::Point> tokens_per_s_;
  std::vector<report::Point> step_milliseconds_;
  Totals totals_;
};

class RunReport {
 public:
  RunReport(const RunPaths& paths, const RunStatus& status, const ReportDetails* details)
      : paths_(paths),
        status_(status),
        is_done_(status.state == "done"),
        summary_(is_done_ ? Json::parse(read_file(paths.summary())) : Json::object()),
        page_("Troupe run " + paths.folder.string()) {
    add_outcome();
    if (!status.has_started()) return;
    if (is_done_) add_results();
    if (is_done_ && details != nullptr && details->job.dev_set().size() > 0) add_errors(*details);
    Curves curves(paths.metrics());
    page_.heading("Curves");
    page_.charts(curves.of_learning());
    page_.heading("Speed");
    if (is_done_) add_totals();
    page_.charts(curves.of_speed());
    page_.heading("Placement");
    if (details != nullptr) page_.paragraph("Device: " + details->target.rank.device.description());
    add_ranks();
    if (details != nullptr) {
      add_parameters(details->job, details->target);
    } else if (!revalidate(paths.config())) {
      return;
    }
    page_.heading("Config");
    page_.listing(details != nullptr ? config::to_yaml(details->job.document().config)
                                     : read_file(paths.config()));
  }

  [[nodiscard]] std::string html() const { return page_.html(); }

 private:
  void add_outcome() {
    std::vector<Row> figures{
        {"State", status_.state},
        {"Steps", status_.has_started() ? fmt::format("{} of {}", status_.step, status_.total_steps)
                                        : "none"}};
    if (is_done_) {
      figures.push_back({"Model of step", summary_["saved_step"].dump()});
      if (summary_["skipped_steps"] != 0) {
        figures.push_back({"Skipped steps", summary_["skipped_steps"].dump()});
      }
    }
    if (status_.restarts > 0) figures.push_back({"Restarts", std::to_string(status_.restarts)});
    page_.figures(figures);
    if (!status_.error.empty()) page_.paragraph("Error: " + readable(status_.error));
  }

  void add_results() {
    const Json& dev = summary_["dev"];
    if (dev.empty()) return;
    page_.heading("Results on the dev set");
    // A run that an earlier release began may have saved its model without the heads' names.
    const Json heads = dev.value("heads", Json{{"", dev}});
    for (const auto& [head, own] : heads.items()) {
      if (heads.size() > 1) page_.subheading(head);
      std::vector<Row> figures;
      for (const auto& [name, value] : distinct_metrics(metrics_in(own))) {
        figures.push_back({name, format_score(value)});
      }
      // The main metric comes first, and the loss last.
      std::ranges::rotate(figures, figures.begin() + 1);
      page_.figures(figures);
    }
  }

  void add_totals() {
    page_.figures(std::vector<Row>{{"Time in steps", format_duration(summary_["seconds"])},
                                   {"Tokens a second", format_count(summary_["tokens_per_s"])},
                                   {"Examples a second", format_count(summary_["examples_per_s"])},
                                   {"Sent by all ranks", format_bytes(summary_["bytes_sent"])}});
  }

  void add_ranks() {
    std::vector<Row> ranks{{"Rank", "Role", "Host"}};
    if (is_done_) ranks.front().emplace_back("Peak memory");
    for (int rank = 0; const RunStatus::RankEntry& entry : status_.ranks) {
      ranks.push_back({std::to_string(rank), entry.role, entry.host});
      if (is_done_) {
        ranks.back().push_back(format_bytes(summary_["peak_rss_mb"][rank].get<double>() * 0x1p20));
      }
      ++rank;
    }
    page_.table(ranks);
  }

  void add_parameters(const Job& job, const ReportTarget& target) {
    std::vector<Row> parameters{{"Parameter", "Shape", "Placement", "Why"}};
    for (int index = 0; index < job.network().parameters.size(); ++index) {
      const ParameterSpec& spec = job.network().parameters.spec(index);
      parameters.push_back(
          {spec.name,
           spec.admission ? fmt::format("[keys, {}]", spec.cols()) : fmt::format("{}", spec.shape),
           target.rendezvous.plan.describe(index), target.reasons[index]});
    }
    page_.table(parameters);
  }

  void add_errors(const ReportDetails& details) {
    const auto excuse = [&](std::string_view why) {
      page_.heading("Worst dev errors");
      page_.paragraph(fmt::format("They were not looked for{}.", why));
    };
    // Or a search that runs out of memory would use up the restarts of a finished run.
    if (status_.restarts > 0 && status_.step == details.first_step) {
      return excuse(", as the run failed after its last step");
    }
    const Seconds time(std::clamp(kShareForErrors * summary_["seconds"].get<double>(),
                                  kLeastForErrors, kMostForErrors));
    try {
      const DevErrors errors = find_dev_errors(details.job, weights_file(paths_.model()),
                                               details.target.rank.host, time);
      for (const auto& head : details.job.network().answering_heads()) {
        add_errors_of(*head, errors, page_);
      }
    } catch (const std::exception& error) {  // The run itself has succeeded.
      excuse(fmt::format(": {}", error.what()));
    }
  }

  const RunPaths& paths_;
  const RunStatus& status_;
  bool is_done_;
  Json summary_;
  report::Page page_;
};

}  // namespace

void write_run_report(const RunPaths& paths, const RunStatus& status,
                      const ReportDetails* details) {
  const Activity activity("the report");
  replace_file(paths.report(), RunReport(paths, status, details).html(), Durability::kCached);
}

}  // namespace troupe
