#include "dist/train/data_preparation.h"

#include <iostream>

#include "core/base/json.h"
#include "core/config/document.h"
#include "core/data/encode/prepared_data.h"
#include "core/report/figures.h"
#include "dist/plan/job.h"
#include "dist/train/job_summary.h"

namespace troupe {
namespace {

/// Null if it is empty.
Json prepared_set_as_json(const data::Dataset& dataset) {
  if (dataset.size() == 0) return {};
  const data::BlockFilePtr file = dataset.prepared()->file();
  const std::optional<Path> path = file->path();
  Json set{{"examples", dataset.size()},
           {"file", path ? Json(path->string()) : Json()},
           {"bytes", file->size()},
           {"hash", fmt::format("{:016x}", dataset.digest())}};
  for (int index = 0; const data::Field& field : dataset.encoding().fields) {
    Json& own = set["fields"][field.name] = {{"ids", dataset.entries(index)}};
    if (field.has_vocabulary()) own["vocabulary"] = dataset.encoding().vocabulary(index).size();
    ++index;
  }
  return set;
}

std::string prepared_sets_as_text(const Json& sets) {
  std::vector<std::vector<std::string>> rows{{"set", "examples", "tokens", "prepared", "file"}};
  for (const auto& [name, set] : sets.items()) {
    if (set.is_null()) continue;
    rows.push_back({name, set["examples"].dump(), set["fields"].front()["ids"].dump(),
                    format_bytes(set["bytes"].get<double>()),
                    set["file"].is_null() ? "none; each start reads this set anew"
                                          : set["file"].get<std::string>()});
  }
  return align(std::move(rows));
}

}  // namespace

data::PreparationOptions preparation_options(Rank rank) {
  data::PreparationOptions options{.threads = rank.cores.own, .threads_alone = rank.cores.alone};
  options.warn = [](const std::string& text) { Console(std::cerr).print("warning: " + text); };
  if (rank.ranks.rank() != 0) return options;
  options.show = [&console = rank.console](const data::PreparationProgress& progress) {
    std::string figures = fmt::format("preparing the data: {}", progress.stage);
    if (progress.examples > 0) {
      figures += fmt::format("  {:.0f}%  {} examples", 100 * progress.share,
                             format_count(static_cast<double>(progress.examples)));
    }
    console.show(figures, progress.share);
  };
  return options;
}

std::string prepare_data(const PrepareRequest& request, Rank rank) {
  std::string report;
  rank.ranks.agree("the preparing of the data", [&] {
    const Job job(config::load_document(request.config, request.settings),
                  preparation_options(rank));
    // Hosts that share no cache each prepare for themselves, some more slowly than others.
    set_deadlines(rank, job.timeout());
    if (rank.ranks.rank() != 0) return;
    report_on_data(job, rank.console);
    const Json sets{{"train", prepared_set_as_json(job.train_set())},
                    {"dev", prepared_set_as_json(job.dev_set())}};
    report = request.as_json ? sets.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"
                             : prepared_sets_as_text(sets);
  });
  return report;
}

}  // namespace troupe
