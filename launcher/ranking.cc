#include "launcher/ranking.h"

#include <algorithm>
#include <limits>

#include "core/heads/head_kinds.h"
#include "core/report/figures.h"
#include "core/report/json.h"

namespace troupe::launcher {
namespace {

struct Standing {
  [[nodiscard]] bool is_done() const { return !summary.empty(); }
  [[nodiscard]] std::string state() const {
    if (is_done()) return "done";
    return trial->has_failed ? "failed" : "unfinished";
  }
  [[nodiscard]] Json dev(const std::string& name) const {
    const MetricName parts(name);
    const Json::json_pointer all("/dev");
    return summary.value((parts.head.empty() ? all : all / "heads" / parts.head) / parts.metric,
                         Json());
  }

  const Trial* trial;
  Json summary = Json::object();
};

Standing standing_of(const Trial& trial) {
  const Path file = trial.paths.summary();
  if (trial.has_failed || !exists(file)) return {&trial};
  Json summary = Json::parse(read_file(file), nullptr, /*allow_exceptions=*/false);
  if (!summary.contains("dev")) throw InputError("{}: the file is damaged", file.string());
  if (summary["dev"].is_null()) summary["dev"] = Json::object();
  return {&trial, std::move(summary)};
}

/// The one to rank by comes first, and the loss last. There are none without a dev set.
std::vector<std::string> metrics_of(std::span<const Standing> standings) {
  for (const auto& [trial, summary] : standings) {
    const Json dev = summary.value("dev", Json());
    if (dev.empty()) continue;
    std::vector<std::string> names;
    for (const auto& [name, value] : distinct_metrics(metrics_in(dev))) names.push_back(name);
    std::ranges::stable_partition(
        names, [](const std::string& name) { return MetricName(name).metric != "loss"; });
    // The default is the last head's main one, which may be listed under the head's name.
    std::string first = trial->metric.empty() ? metrics_in(dev).at(2).first : trial->metric;
    if (std::erase(names, first) == 0 && dev.contains("heads")) {
      const std::string last_head = std::prev(dev["heads"].end()).key();
      const MetricName parts(first);
      std::erase(names, parts.head.empty() ? fmt::format("{}.{}", last_head, first) : parts.metric);
    }
    names.insert(names.begin(), std::move(first));
    return names;
  }
  return {};
}

/// Lower is better, and a value that is missing is the worst.
double cost_of(const Json& value, std::string_view metric) {
  if (!value.is_number()) return std::numeric_limits<double>::infinity();
  return higher_is_better(metric) ? -value.get<double>() : value.get<double>();
}

std::string as_table(std::span<const std::string> keys, std::span<const std::string> metrics,
                     std::span<const Standing> standings) {
  std::vector<std::vector<std::string>> rows{{"Rank"}};
  rows[0].insert(rows[0].end(), keys.begin(), keys.end());
  for (const std::string& name : metrics) rows[0].push_back("Dev " + name);
  rows[0].insert(rows[0].end(), {"Last loss", "Time", "Folder"});
  for (const Standing& standing : standings) {
    const auto& [trial, summary] = standing;
    std::vector row{standing.is_done() ? std::to_string(rows.size()) : standing.state()};
    row.insert(row.end(), trial->point.values.begin(), trial->point.values.end());
    for (const std::string& name : metrics) row.push_back(format_score(standing.dev(name)));
    row.insert(row.end(), {format_score(summary.value("loss", Json())),
                           standing.is_done() ? format_duration(summary.at("seconds")) : "-",
                           trial->paths.folder.string()});
    rows.push_back(std::move(row));
  }
  return align(rows);
}

std::string as_lines(std::span<const std::string> keys, std::span<const Standing> standings) {
  std::string text;
  for (int rank = 1; const Standing& standing : standings) {
    Json line{{"rank", standing.is_done() ? Json(rank++) : Json()},
              {"state", standing.state()},
              {"folder", standing.trial->paths.folder.string()}};
    for (std::size_t at = 0; at < keys.size(); ++at) {
      line["settings"][keys[at]] = standing.trial->point.values[at];
    }
    if (standing.is_done()) line.update(standing.summary);
    text += line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }
  return text;
}

}  // namespace

std::string rank_trials(std::span<const std::string> keys, std::span<const Trial> trials,
                        bool as_json) {
  std::vector<Standing> standings;
  for (const Trial& trial : trials) standings.push_back(standing_of(trial));
  const std::vector<std::string> metrics = metrics_of(standings);
  const std::string metric = metrics.empty() ? "loss" : metrics.front();
  std::ranges::stable_sort(standings, {}, [&](const Standing& standing) {
    return std::tuple(!standing.is_done(), cost_of(standing.dev(metric), metric),
                      cost_of(standing.dev("loss"), "loss"),
                      cost_of(standing.summary.value("loss", Json()), "loss"));
  });
  return as_json ? as_lines(keys, standings) : as_table(keys, metrics, standings);
}

}  // namespace troupe::launcher
