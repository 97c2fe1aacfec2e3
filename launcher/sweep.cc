#include "launcher/sweep.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>
#include <sstream>

#include "core/base/checksum.h"
#include "core/base/differences.h"
#include "core/config/sources.h"
#include "core/report/console.h"
#include "launcher/attempt.h"
#include "launcher/ranking.h"
#include "launcher/supervisor.h"

namespace troupe::launcher {
namespace {

namespace fs = std::filesystem;
using Kind = control::Ending::Kind;

/// What the run is trained from, so that an edit to the user's file in mid-sweep changes nothing.
Path request_file(const Trial& trial) { return trial.paths.folder / "sweep.yaml"; }

// The last line of that file is this and the checksum of the data. docs/formats.md has the format.
constexpr std::string_view kSignature = "# troupe-sweep 1 ";

std::string signature_of(const config::Sources& sources) {
  RandomKey key;
  for (const data::Source& source : {sources.train, sources.dev.value_or(data::Source())}) {
    key = key.with(source.files.size());  // So that a file cannot move from one to the other.
    for (const Path& file : source.files) key = key.with(checksum_of(file));
  }
  return fmt::format("{}{:016x}\n", kSignature, key.bits());
}

Trial plan_trial(const Arguments& arguments, const Grid::Point& point) {
  std::vector<std::string> settings = arguments.settings;
  settings.insert(settings.end(), point.settings.begin(), point.settings.end());
  config::Document document = config::load_document(arguments.subject, settings);
  const config::Sources sources = config::resolve_sources(document);
  return {point,
          {Path(arguments.out) / point.name},
          config::to_yaml(document.config) + signature_of(sources),
          document.config.train().early_stopping().metric()};
}

/// All that decides a run's result. The data counts by its content, wherever it lies.
Facts facts_of(const std::string& yaml, const Path& source) {
  Facts facts = config::flatten(config::parse_document(yaml, source).config);
  std::erase_if(facts, [](const auto& fact) {
    return fact.first.starts_with("checkpoint.") || fact.first == "cluster.timeout_s" ||
           fact.first == "cluster.max_restarts" || fact.first == "cluster.check_memory" ||
           fact.first == "data.train" || fact.first == "data.dev.files" ||
           fact.first == "data.cache";
  });
  if (const std::size_t at = yaml.rfind(kSignature); at != std::string::npos) {
    facts["the data's checksum"] = yaml.substr(at + kSignature.size(), 16);
  }
  return facts;
}

/// Of a run that `train` made in the trial's place. It spells its paths in its own way.
std::string differences_of_run(const Trial& trial, Facts asked) {
  const Path file = trial.paths.config();
  if (!fs::exists(file)) return "";
  Facts ran = facts_of(read_file(file), file);
  for (Facts* facts : {&asked, &ran}) {
    std::erase_if(*facts, [](const auto& fact) {
      return config::is_path(fact.first) || fact.first.starts_with("the data");
    });
  }
  return differences(asked, "now", ran, "there");
}

/// A run of another config would be ranked as if it were of this one.
void check_can_keep(const Trial& trial) {
  const Path request = request_file(trial);
  if (!fs::exists(request)) return trial.paths.check_unused();
  if (!fs::exists(trial.paths.status())) return;
  const Facts asked = facts_of(trial.config, "the config");
  std::string found = differences(asked, "now", facts_of(read_file(request), request), "there");
  if (found.empty()) found = differences_of_run(trial, asked);
  if (found.empty()) return;
  throw InputError(
      "{} has a run of another config or other data: {}; choose another --out, or pass --overwrite",
      trial.paths.folder.string(), found);
}

void clear(const Trial& trial) {
  if (fs::exists(trial.paths.folder)) RunFolder(trial.paths, {}).clear();
}

std::vector<std::string> train_words(const Arguments& arguments, const Trial& trial) {
  std::vector<std::string> words{"troupe", "train", "--resume",
                                 "--out=" + trial.paths.folder.string()};
  const auto add = [&](std::string_view flag, const auto& value) {
    if (value) words.push_back(fmt::format("{}={}", flag, *value));
  };
  add("--workers", arguments.workers);
  add("--servers", std::optional(arguments.servers));
  add("--threads", arguments.threads);
  add("--hosts", arguments.hosts);
  add("--hostfile", arguments.hostfile);
  if (arguments.device == Arguments::DeviceKind::kCpu) words.emplace_back("--device=cpu");
  if (arguments.device == Arguments::DeviceKind::kCuda) words.emplace_back("--device=cuda");
  if (arguments.tf32) words.emplace_back("--tf32");
  if (arguments.bf16) words.emplace_back("--bf16");
  words.push_back(fs::absolute(request_file(trial)));
  return words;
}

Departure train(const Arguments& arguments, const Trial& trial) {
  make_folder(trial.paths.folder);
  replace_file(request_file(trial), trial.config);
  std::vector<std::string> words = train_words(arguments, trial);
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  std::ostringstream summary;  // The ranking reads it from the folder.
  return launch(parse_arguments(pointers), pointers, summary);
}

void tell(const std::string& line) { Console(std::cerr).print(line); }

}  // namespace

int run_sweep(const Arguments& arguments) {
  const Grid grid(arguments.variations);
  data::check_rereadable(arguments.subject);
  std::vector<Trial> trials;
  for (const Grid::Point& point : grid.points) trials.push_back(plan_trial(arguments, point));
  if (!arguments.overwrite) std::ranges::for_each(trials, check_can_keep);

  const RunFolder lock({arguments.out}, /*patience=*/{});
  // All at once, or a sweep that is stopped and goes on would mix old runs with new.
  if (arguments.overwrite) std::ranges::for_each(trials, clear);

  int status = 0;
  std::size_t refused = 0;
  for (int number = 1; Trial & trial : trials) {
    const bool is_done = fs::exists(trial.paths.summary());
    tell(fmt::format("run {} of {}: {}{}", number++, trials.size(),
                     fmt::join(trial.point.settings, " "), is_done ? " (done already)" : ""));
    if (is_done) continue;
    const Departure departure = train(arguments, trial);
    if (departure.was_signalled || departure.status == exit_status(Kind::kStopped)) {
      tell(fmt::format("the sweep is stopped; the same command{} goes on from here",
                       arguments.overwrite ? " without --overwrite" : ""));
      status = departure.status == 0 ? exit_status(Kind::kStopped) : departure.status;
      break;
    }
    trial.has_failed = departure.status != 0;
    if (trial.has_failed) status = exit_status(Kind::kWouldRepeat);
    if (departure.status == exit_status(Kind::kBadInput)) ++refused;
  }
  if (refused == trials.size()) status = exit_status(Kind::kBadInput);
  const int printed = announce({Kind::kDone, rank_trials(grid.keys, trials, arguments.as_json)});
  return status == 0 ? printed : status;
}

}  // namespace troupe::launcher
