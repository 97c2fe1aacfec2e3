#include "dist/train/run_folder.h"

#include <unistd.h>

#include <array>
#include <utility>

#include "dist/train/model.h"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kConfig = "config.yaml";
constexpr std::string_view kMetrics = "metrics.jsonl";
constexpr std::string_view kStatus = "status.json";
constexpr std::string_view kSummary = "summary.json";
constexpr std::string_view kModel = "model";

std::vector<Path> files_of_run(const Path& folder) {
  std::vector<Path> files = model_files(folder / kModel);
  for (const std::string_view name : {kSummary, kMetrics, kStatus, kConfig}) {
    files.push_back(folder / name);
  }
  return files;
}

File make_and_lock(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw InputError("{}: cannot make the folder: {}", path.string(), error.message());
  if (::access(path.c_str(), W_OK) != 0) {
    throw InputError("{}: the folder cannot be written to", path.string());
  }
  File folder = File::open(path);
  if (!folder.try_lock()) {
    throw InputError("{}: another run is writing to this folder", path.string());
  }
  return folder;
}

}  // namespace

void RunFolder::check_unused(const Path& path) {
  std::error_code ignored;  // Making the folder will report it.
  for (const Path& file : files_of_run(path)) {
    if (!fs::exists(file, ignored)) continue;
    throw InputError(
        "{} holds an earlier run ({} is there); choose another --out, or pass --overwrite",
        path.string(), file.lexically_relative(path).string());
  }
  if (fs::exists(path / kModel, ignored) && !fs::is_directory(path / kModel, ignored)) {
    throw InputError("{}: a file is in the way of the model's folder", (path / kModel).string());
  }
}

Path RunFolder::model_folder(const Path& path) { return path / kModel; }

RunFolder::RunFolder(Path path) : path_(std::move(path)), lock_(make_and_lock(path_)) {}

void RunFolder::prepare(bool overwrite) const {
  if (overwrite) {
    std::error_code ignored;  // What is left is reported next.
    for (const Path& file : files_of_run(path_)) fs::remove(file, ignored);
  }
  check_unused(path_);
}

Path RunFolder::config_file() const { return path_ / kConfig; }
Path RunFolder::metrics_file() const { return path_ / kMetrics; }
Path RunFolder::status_file() const { return path_ / kStatus; }
Path RunFolder::summary_file() const { return path_ / kSummary; }

}  // namespace troupe
