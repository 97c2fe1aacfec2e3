#include "core/data/io/paths.h"

#include <glob.h>

#include <algorithm>

#include "core/base/environment.h"
#include "core/base/error.h"
#include "core/data/io/guesses.h"
#include "core/data/io/parquet_file.h"

namespace troupe::data {
namespace {

namespace fs = std::filesystem;

/// `folder / name`, or else the entry of the folder that reads as `name`.
Path entry_meant(const Path& folder, const Path& name) {
  std::error_code ignored;  // Opening the file will report it.
  if (fs::exists(folder / name, ignored)) return folder / name;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    const std::string spelt =
        composed(with_stray_bytes_as_windows_1252(entry.path().filename().native()));
    if (spelt == name) return folder / entry.path().filename();
  }
  return folder / name;
}

void add_part_files(const Path& folder, std::vector<Path>& files) {
  std::error_code ignored;  // Opening the folder as a file will report it.
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, ignored), {});
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    if (name == "_delta_log") {
      throw InputError(
          "{}: this is a Delta Lake table, whose folder also holds deleted rows; write it out as "
          "plain Parquet",
          folder.string());
    }
    if (name.starts_with('_') || name.starts_with('.')) continue;
    if (entry.is_directory(ignored)) {
      add_part_files(entry, files);
    } else if (name.starts_with("part-") || name.ends_with(".parquet") || is_parquet(entry)) {
      files.push_back(entry);
    }
  }
}

/// A folder stands for its part files, if it has any.
void add_files(const Path& path, std::vector<Path>& files) {
  const std::size_t before = files.size();
  if (std::error_code ignored; fs::is_directory(path, ignored)) add_part_files(path, files);
  if (files.size() == before) files.push_back(path);
}

}  // namespace

Path path_meant(const std::string& text) {
  const Path written =
      text.starts_with("~/") ? environment("HOME").value_or("~") + text.substr(1) : text;
  Path meant;
  for (const Path& name : written) meant = entry_meant(meant, name);
  return meant;
}

void check_rereadable(const Path& path) {
  std::error_code ignored;  // Opening the file will report it.
  if (std::filesystem::is_directory(path, ignored)) {
    throw InputError("{}: this is a folder; name its files, as in {}", path.string(),
                     (path / "*.txt").string());
  }
  if (std::filesystem::is_other(path, ignored)) {
    throw InputError("{}: this is read more than once, so it must be a file and not a pipe",
                     path.string());
  }
  File::open(path);
}

std::vector<Path> expand_globs(const std::vector<std::string>& patterns) {
  std::vector<Path> paths;
  for (const std::string& text : patterns) {
    const std::string pattern = path_meant(text);
    std::error_code ignored;  // Opening the file will report it.
    if (pattern.find_first_of("*?[") == std::string::npos ||
        std::filesystem::exists(pattern, ignored)) {
      add_files(pattern, paths);
      continue;
    }
    glob_t found{};
    const int status =
        ::glob(pattern.c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
    const std::vector<Path> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    ::globfree(&found);
    if (status != 0) throw InputError("{}: no file matches", pattern);
    for (const Path& match : matches) add_files(match, paths);
  }
  return paths;
}

std::string extension_of(const Path& file) {
  const std::string last = lowercase(file.extension().string());
  return last == ".gz" || last == ".zst" ? lowercase(file.stem().extension().string()) : last;
}

}  // namespace troupe::data
