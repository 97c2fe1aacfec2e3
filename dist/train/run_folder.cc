#include "dist/train/run_folder.h"

#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <thread>
#include <utility>

#include "core/base/activity.h"
#include "core/base/seconds.h"
#include "dist/checkpoint/checkpoint.h"
#include "dist/model/model.h"
#include "dist/report/event_log.h"
#include "dist/report/json.h"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMarkPrefix = ".troupe-mark-";
// A file, because a network file system keeps a lock on a folder to one host.
constexpr std::string_view kLock = ".troupe-lock";
constexpr std::chrono::milliseconds kLockPollPeriod(20);

std::vector<Path> files_of_run(const RunPaths& paths) {
  std::vector<Path> files = model_files(paths.model());
  files.insert(files.end(),
               {paths.summary(), paths.metrics(), paths.config(), paths.report(), paths.profile()});
  std::ranges::copy(report::EventLog::files_in(paths.folder), std::back_inserter(files));
  files.push_back(paths.status());  // Last, since it shows that the others are a run's.
  return files;
}

File make_and_lock(const Path& path, Seconds patience) {
  make_folder(path);
  if (::access(path.c_str(), W_OK) != 0) {
    throw InputError("{}: the folder cannot be written to", path.string());
  }
  File lock = File::append(path / kLock);
  for (const auto began = std::chrono::steady_clock::now(); !lock.try_lock(); note_progress()) {
    if (std::chrono::steady_clock::now() - began >= patience) {
      throw InputError("{}: another run is writing to this folder", path.string());
    }
    std::this_thread::sleep_for(kLockPollPeriod);
  }
  return lock;
}

/// A line may have been cut by a kill.
std::string metrics_up_to(Index step, const std::string& text) {
  std::string kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("step") || !entry["step"].is_number()) continue;
    if (precedes_checkpoint(entry["step"], entry.contains("dev"), step)) kept += line + "\n";
  }
  return kept;
}

}  // namespace

Path RunPaths::mark(std::string_view attempt) const {
  return folder / fmt::format("{}{}", kMarkPrefix, attempt);
}

void RunPaths::check_unused() const {
  std::vector<Path> files = files_of_run(*this);
  for (const Index step : checkpoints().steps()) files.push_back(checkpoints().folder_of(step));
  std::error_code ignored;  // Making the folder will report it.
  for (const Path& file : files) {
    if (!fs::exists(file, ignored)) continue;
    throw InputError(
        "{} holds an earlier run ({} is there); choose another --out, or pass --resume or "
        "--overwrite",
        folder.string(), file.lexically_relative(folder).string());
  }
  if (fs::exists(model(), ignored) && !fs::is_directory(model(), ignored)) {
    throw InputError("{}: a file is in the way of the model's folder", model().string());
  }
}

bool RunPaths::has_model(const checkpoint::SavedModel& saved) const {
  return fs::exists(model_files(model()).front()) &&
         (is_whole(checkpoints().retired_file(saved.step), saved.weights) ||
          is_whole(weights_file(model()), saved.weights));
}

RunFolder::RunFolder(RunPaths paths, Seconds patience)
    : paths_(std::move(paths)), lock_(make_and_lock(paths_.folder, patience)) {}

void RunFolder::clear() const {
  paths_.checkpoints().clear();
  remove_marks();
  std::error_code ignored;  // What is left is reported next.
  for (const Path& file : files_of_run(paths_)) fs::remove(file, ignored);
  paths_.check_unused();
}

void RunFolder::rewind(const checkpoint::RunState& state) const {
  remove_marks();
  fs::remove(paths_.summary());
  fs::remove(paths_.report());
  paths_.checkpoints().rewind(state, weights_file(paths_.model()));
  if (!fs::exists(paths_.metrics())) return;
  replace_file(paths_.metrics(), metrics_up_to(state.step, read_file(paths_.metrics())));
}

void RunFolder::remove_marks() const {
  for (const auto& entry : fs::directory_iterator(paths_.folder)) {
    if (entry.path().filename().string().starts_with(kMarkPrefix)) fs::remove(entry.path());
  }
}

}  // namespace troupe
