#include "dist/train/run_folder.h"

#include <unistd.h>

#include <sstream>
#include <thread>
#include <utility>

#include "core/base/activity.h"
#include "dist/train/json.h"
#include "dist/train/model.h"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMarkPrefix = ".troupe-";
constexpr std::chrono::milliseconds kLockPollPeriod(20);

std::vector<Path> files_of_run(const RunPaths& paths) {
  std::vector<Path> files = model_files(paths.model());
  files.insert(files.end(), {paths.summary(), paths.metrics(), paths.status(), paths.config()});
  return files;
}

File make_and_lock(const Path& path, std::chrono::duration<double> patience) {
  make_folder(path);
  if (::access(path.c_str(), W_OK) != 0) {
    throw InputError("{}: the folder cannot be written to", path.string());
  }
  File folder = File::open(path);
  for (const auto began = std::chrono::steady_clock::now(); !folder.try_lock(); note_progress()) {
    if (std::chrono::steady_clock::now() - began >= patience) {
      throw InputError("{}: another run is writing to this folder", path.string());
    }
    std::this_thread::sleep_for(kLockPollPeriod);
  }
  return folder;
}

/// A checkpoint comes before the evaluation of its step. A line may have been cut by a kill.
std::string metrics_up_to(Index step, const std::string& text) {
  std::string kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("step") || entry["step"] > step - (entry.contains("dev") ? 1 : 0)) continue;
    kept += line + "\n";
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

bool RunPaths::has_model_of(Index step) const {
  return fs::exists(model_files(model()).front()) &&
         (checkpoints().has_retired(step) || fs::exists(weights_file(model())));
}

bool RunPaths::is_claimed_by(std::string_view launch) const {
  std::error_code no_folder;
  if (launch.empty() || !fs::exists(status(), no_folder)) return false;
  const Json last = Json::parse(read_file(status()), nullptr, /*allow_exceptions=*/false);
  return last.contains("launch") && last["launch"] == launch;
}

RunFolder::RunFolder(RunPaths paths, std::chrono::duration<double> patience)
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
