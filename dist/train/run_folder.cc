#include "dist/train/run_folder.h"

#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/base/activity.h"
#include "core/base/seconds.h"
#include "core/model/model.h"
#include "core/model/model_manifest.h"
#include "core/report/event_log.h"
#include "core/report/json.h"
#include "dist/checkpoint/saved_weights.h"

namespace troupe {
namespace {

namespace fs = std::filesystem;

// A file, because a network file system keeps a lock on a folder to one host.
constexpr std::string_view kLock = ".troupe-lock";
constexpr Seconds kSilenceOfDeadHost(20);

std::vector<Path> files_of_run(const RunPaths& paths) {
  std::vector<Path> files = model_files(paths.model());
  files.insert(files.end(),
               {paths.summary(), paths.metrics(), paths.config(), paths.report(), paths.profile()});
  std::ranges::copy(report::EventLog::files_in(paths.folder), std::back_inserter(files));
  files.push_back(paths.status());  // Last, since it shows that the others are a run's.
  return files;
}

FileLock make_and_lock(const Path& path, Seconds patience) {
  revalidate(path);
  make_folder(path);
  if (::access(path.c_str(), W_OK) != 0) {
    throw InputError("{}: the folder cannot be written to", path.string());
  }
  try {
    return {path / kLock, {patience, kSilenceOfDeadHost}};
  } catch (const FileLock::Held& held) {
    throw InputError("{}: another run is writing to this folder. {}", path.string(), held.what());
  }
}

/// A line may have been cut by a kill.
std::string metrics_up_to(Index step, const std::string& text) {
  std::string kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    note_progress();
    const Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("step") || !entry["step"].is_number()) continue;
    if (precedes_checkpoint(entry["step"], entry.contains("dev"), step)) kept += line + "\n";
  }
  return kept;
}

}  // namespace

// Named as other drafts are, so that it is removed with them.
Path RunPaths::start_draft(std::string_view launch) const {
  return fmt::format("{}.{:.12}.part", start().string(), launch);
}

bool RunPaths::is_taken_from(std::string_view launch) const {
  const std::optional<RunStatus> last = RunStatus::read(status());
  return last && last->launch != launch;
}

std::optional<Path> RunPaths::file_of_earlier_run() const {
  std::vector<Path> files = files_of_run(*this);
  if (const std::optional<RunStatus> last = RunStatus::read(status());
      last && !last->has_started()) {
    std::erase_if(files, [&](const Path& file) { return file == status() || file == report(); });
  }
  for (const Index step : checkpoints().steps()) files.push_back(checkpoints().folder_of(step));
  const auto found =
      std::ranges::find_if(files, [](const Path& file) { return revalidate(file).has_value(); });
  return found == files.end() ? std::nullopt : std::optional(*found);
}

void RunPaths::check_unused() const {
  std::error_code ignored;  // Making the folder will report it.
  if (const std::optional<Path> file = file_of_earlier_run()) {
    throw InputError(
        "{} holds an earlier run ({} is there); choose another --out, or pass --resume or "
        "--overwrite",
        folder.string(), file->lexically_relative(folder).string());
  }
  if (fs::exists(model(), ignored) && !fs::is_directory(model(), ignored)) {
    throw InputError("{}: a file is in the way of the model's folder", model().string());
  }
}

std::array<double, 2> RunPaths::faults_of_model(const checkpoint::SavedModel& saved, int reader,
                                                int readers) const {
  const auto faults_of = [&](const Path& weights) {
    const bool is_whole = revalidate(model_files(model()).front()) &&
                          checkpoint::are_whole_weights(weights, saved.weights, reader, readers);
    return is_whole ? 0.0 : 1.0;
  };
  return {faults_of(checkpoints().retired_file(saved.step)), faults_of(weights_file(model()))};
}

RunFolder::RunFolder(RunPaths paths, Seconds patience)
    : paths_(std::move(paths)), lock_(make_and_lock(paths_.folder, patience)) {}

void RunFolder::check_held() const {
  if (lock_.is_still_mine()) return;
  throw Error("{}: another run has taken this folder over", paths_.folder.string());
}

// The check comes after the draft is made. A run that takes over later removes the draft, so a
// process that is suspended at any point here cannot replace that run's status when it wakes.
void RunFolder::write_status(const RunStatus& status) const {
  FileReplacement replacement(paths_.status());
  replacement.file().write(status.to_text());
  check_held();
  replacement.commit();
}

void RunFolder::clear() const {
  paths_.checkpoints().clear();
  remove_drafts();
  std::error_code ignored;  // What is left is reported next.
  for (const Path& file : files_of_run(paths_)) fs::remove(file, ignored);
  paths_.check_unused();
}

void RunFolder::rewind(const checkpoint::RunState& state) const {
  remove_drafts();
  fs::remove(paths_.summary());
  fs::remove(paths_.report());
  paths_.checkpoints().rewind(state, weights_file(paths_.model()));
  if (!fs::exists(paths_.metrics())) return;
  replace_file(paths_.metrics(), metrics_up_to(state.step, read_file(paths_.metrics())));
}

void RunFolder::remove_drafts() const {
  for (const Path& file : files_of_run(paths_)) remove_drafts_of(file);
  for (const Path& file : {paths_.start(), paths_.mark(), paths_.folder / "events"}) {
    remove_drafts_of(file);
  }
}

}  // namespace troupe
