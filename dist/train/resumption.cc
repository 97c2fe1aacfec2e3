#include "dist/train/resumption.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/base/checksum.h"
#include "core/base/differences.h"
#include "core/config/sources.h"
#include "dist/plan/continued_run.h"

namespace troupe {
namespace {

constexpr const char* kConfig = "config";
// How files become ids, and ids batches. The first release does not say, and had version 1.
constexpr const char* kDataRules = "the version of the rules for data";

bool has_released_rules(const checkpoint::Identity& identity) {
  return !identity.contains(kDataRules) || identity.at(kDataRules) == "1";
}

bool has_a_part(std::string_view key, std::string_view part) {
  return fmt::format(".{}.", key).find(fmt::format(".{}.", part)) != std::string::npos;
}

/// Whether a key of the config decides what the saved rows and counts mean.
bool is_binding(std::string_view key) {
  if (config::is_path(key) || key == "data.as_released") return false;
  if (key.starts_with("model.")) {
    return !has_a_part(key, "parameters") ||
           !(key.ends_with(".placement") || key.ends_with(".rate_factor") || key.ends_with(".key"));
  }
  constexpr std::array kKeys{
      config::kOrderOfLayers, "data.",           "train.seed",
      "train.batch_",         "train.window",    "train.sort_by_length",
      "train.shuffle",        "train.calibrate", "train.early_stopping.metric"};
  return std::ranges::any_of(kKeys, [&](const char* start) { return key.starts_with(start); });
}

/// The config is read again by today's schema, so a key that has been added since has its default.
Facts binding_facts(checkpoint::Identity identity, const Path& source) {
  const config::Config config = config::parse_document(identity[kConfig], source).config;
  Facts facts = config::flatten(config);
  // A parameter that has only options which may change is as good as not mentioned.
  std::erase_if(facts,
                [](const auto& fact) { return !is_binding(fact.first) || fact.second == "{}"; });
  facts.merge(optimizer_facts(config.train()));
  identity.erase(kConfig);
  identity.try_emplace(kDataRules, "1");
  facts.merge(identity);
  return facts;
}

void check_same(const checkpoint::Identity& now, const checkpoint::Identity& before,
                const Path& source, std::string_view there) {
  const std::string found =
      differences(binding_facts(now, "the config"), "now", binding_facts(before, source), there);
  if (found.empty()) return;
  throw InputError("{} cannot be resumed: {}. train.init_from starts a new run from a model",
                   source.string(), found);
}

/// Until there is a checkpoint, the files of the first weights count too.
checkpoint::Identity identity_at_start(const Job& job) {
  checkpoint::Identity identity = identity_of(job);
  identity.merge(job.pretrained().facts());
  if (job.warm_start() != nullptr) {
    const bool continues = job.warm_start()->checkpoint() != nullptr;
    identity[continues ? "the hash of train.continue_from" : "the hash of train.init_from"] =
        fmt::format("{:016x}", checksum_of(job.warm_start()->file()));
  }
  return identity;
}

}  // namespace

std::unique_ptr<checkpoint::Checkpoint> find_checkpoint(const checkpoint::Store& store,
                                                        comm::Communicator& ranks,
                                                        Console& console) {
  constexpr std::string_view kWhat = "the check of a checkpoint";
  // Rank 0's list, as another host may see the folder late.
  std::vector<Index> steps = ranks.rank() == 0 ? store.steps() : std::vector<Index>();
  steps = ranks.allgather<Index>(
      steps, ranks.allgather<Index>(std::array{std::ssize(steps)}, kWhat), kWhat);
  std::vector<std::string> faults;
  for (const Index step : steps) {
    std::unique_ptr<checkpoint::Checkpoint> found;
    try {
      ranks.agree(kWhat, [&] {
        found = std::make_unique<checkpoint::Checkpoint>(store.folder_of(step));
        if (found->manifest().state.step != step) {
          throw InputError("{}: it is of another step than its name says",
                           found->folder().string());
        }
        found->verify(ranks.rank(), ranks.size());
      });
    } catch (const comm::SharedError& error) {
      faults.emplace_back(error.what());
      continue;
    }
    for (const std::string& fault : faults) {
      if (ranks.rank() != 0) break;
      console.print(fmt::format(
          "warning: {}; setting it aside, and falling back to the checkpoint of step {}", fault,
          step));
    }
    return found;
  }
  if (faults.empty()) return nullptr;
  throw comm::SharedError(fmt::format("no checkpoint is usable, and nothing was changed:\n  {}",
                                      fmt::join(faults, "\n  ")),
                          /*is_input_error=*/true);
}

checkpoint::Identity identity_of(const Job& job) {
  checkpoint::Identity identity = job.data_facts();
  identity[kConfig] = config::to_yaml(job.document().config);
  identity[kDataRules] = job.document().config.data().as_released() ? "1" : "2";
  return identity;
}

bool keeps_data_as_released(const RunPaths& paths) {
  const checkpoint::Store store = paths.checkpoints();
  std::vector<Path> manifests;
  for (const Index step : store.steps()) {
    manifests.push_back(checkpoint::manifest_file(store.folder_of(step)));
  }
  manifests.push_back(paths.start());
  for (const Path& manifest : manifests) {
    try {
      if (!revalidate(manifest)) continue;
      return has_released_rules(checkpoint::read_manifest_file(manifest).identity);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): find_checkpoint reports it.
    }
  }
  return false;
}

void check_resumable(const Job& job, const checkpoint::Checkpoint& checkpoint, Console& console) {
  const checkpoint::Manifest& manifest = checkpoint.manifest();
  check_same(identity_of(job), manifest.identity, checkpoint.folder(), "in the checkpoint");
  if (manifest.state.step > job.options().total_steps) {
    throw InputError(
        "{} is past the end of this run, step {}; raise train.epochs or train.max_steps",
        checkpoint.folder().string(), job.options().total_steps);
  }
  const config::Train before =
      config::parse_document(manifest.identity.at(kConfig), "").config.train();
  if (before.reproducible() && before.pieces() != job.options().fixed_micro_batches) {
    console.print(
        "warning: train.reproducible or train.pieces has changed, and so will the last bits");
  }
}

Path record_start(const Job& job, const RunPaths& paths, std::string_view launch, bool resumes) {
  const checkpoint::Identity identity = identity_at_start(job);
  Path draft = paths.start_draft(launch);
  for (const Path& earlier :
       {draft, resumes && revalidate(paths.config()) ? paths.start() : Path()}) {
    if (earlier.empty() || revalidate(earlier).value_or(FileStamp()).size == 0) continue;
    check_same(identity, checkpoint::read_manifest_file(earlier).identity, paths.folder,
               "when the run began");
  }
  File file = File::create(draft);
  file.write(checkpoint::Manifest{.identity = identity}.to_text());
  file.sync();
  return draft;
}

void check_restartable(const Job& job, const RunPaths& paths, int restarts) {
  namespace fs = std::filesystem;
  if (!revalidate(paths.status())) return paths.check_unused();
  if (fs::exists(paths.summary()) && restarts == 0) {
    throw InputError("{} holds a finished run with no checkpoint, so it cannot be resumed",
                     paths.folder.string());
  }
  if (!fs::exists(paths.config())) return;
  check_same({{kConfig, identity_of(job).at(kConfig)}}, {{kConfig, read_file(paths.config())}},
             paths.folder, "in its config.yaml");
}

}  // namespace troupe
