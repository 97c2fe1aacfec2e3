#include "dist/checkpoint/store.h"

#include <algorithm>
#include <functional>

#include "core/base/parse.h"
#include "dist/checkpoint/saved_weights.h"

namespace troupe::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCheckpoint = "step-";
constexpr std::string_view kRetired = "best-";
constexpr std::string_view kWeights = ".safetensors";
constexpr std::string_view kDraft = ".part";
constexpr std::string_view kUnusable = ".unusable";

/// The folder may hold a user's own files too, with names much like these.
bool is_side_file(std::string_view name) {
  constexpr std::size_t kDigits = 9;
  if (!name.starts_with(kCheckpoint) && !name.starts_with(kRetired)) return false;
  const std::string_view number = name.substr(name.find('-') + 1);
  return number.size() > kDigits && parse<Index>(number.substr(0, kDigits)) &&
         (name.ends_with(kDraft) || name.ends_with(kUnusable) ||
          (name.starts_with(kRetired) && name.ends_with(kWeights)));
}

std::vector<std::string> names_in(const Path& folder) {
  revalidate(folder);
  std::vector<std::string> names;
  std::error_code no_folder;
  for (const auto& entry : fs::directory_iterator(folder, no_folder)) {
    names.push_back(entry.path().filename());
  }
  return names;
}

/// NFS keeps a folder for as long as a process on this host has one of its files open, and a rank
/// of an earlier attempt may still be adding to one. Neither is a reason to fail.
void remove_if_possible(const Path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

void check_parts(const Path& folder, const Manifest& manifest) {
  for (int rank = 0; const Fingerprint& part : manifest.parts) {
    const Path file = part_file(folder, rank++);
    if (revalidate(file).value_or(FileStamp{.size = -1}).size == part.bytes) continue;
    throw Error("{}: it is gone or cut short", file.string());
  }
}

}  // namespace

std::vector<Index> Store::steps() const { return numbers(kCheckpoint, ""); }

std::vector<Index> Store::retired_steps() const { return numbers(kRetired, kWeights); }

Path Store::folder_of(Index step) const { return folder_of_step(folder_, step); }

Path Store::draft_of(Index step, std::string_view writers) const {
  return fmt::format("{}.{}{}", folder_of(step).string(), writers, kDraft);
}

void Store::commit(const Path& draft, const Manifest& manifest) const {
  check_parts(draft, manifest);  // One that was moved in mid-write was made anew, without some.
  for (std::optional<Base> base = manifest.base; base;) {
    const Manifest earlier = read_base(folder_, *base);
    check_parts(folder_of(base->step), earlier);
    base = earlier.base;
  }
  replace_file(manifest_file(draft), manifest.to_text());
  fs::rename(draft, folder_of(manifest.state.step));
  sync_folder(folder_);
  sync_folder(folder_ / "..");
}

void Store::remove(Index step) const {
  const Path draft = new_draft_name(folder_of(step));
  std::error_code is_gone;
  fs::rename(folder_of(step), draft, is_gone);
  remove_if_possible(draft);
}

void Store::set_aside_after(Index step) const {
  for (const Index later : steps()) {
    if (later <= step) break;
    const Path aside = folder_of(later).string() + std::string(kUnusable);
    fs::remove_all(aside);
    fs::rename(folder_of(later), aside);
  }
}

void Store::retire(const Path& weights, Index step) const {
  if (!revalidate(weights) || fs::exists(retired_file(step))) return;
  fs::create_directories(folder_);
  std::error_code has_no_links;
  fs::create_hard_link(weights, retired_file(step), has_no_links);
  if (has_no_links) {
    FileReplacement copy(retired_file(step));
    copy.file().write(File::open(weights));
    copy.file().sync();
    copy.commit();
  }
  sync_folder(folder_);
}

void Store::rewind(const RunState& state, const Path& weights) const {
  for (const Path& file : side_files()) {
    if (file.extension() == kDraft) remove_if_possible(file);
  }
  set_aside_after(state.step);
  const SavedModel best = state.saved_model.value_or(SavedModel{.step = -1});
  for (const Index step : retired_steps()) {
    if (step == best.step && are_whole_weights(retired_file(step), best.weights)) {
      fs::create_directories(weights.parent_path());
      fs::rename(retired_file(step), weights);
    }
    // A rename leaves both names if they are one file.
    if (step >= best.step) fs::remove(retired_file(step));
  }
}

void Store::clear() const {
  for (const Index step : steps()) remove(step);
  for (const Path& file : side_files()) remove_if_possible(file);
}

std::vector<Index> Store::numbers(std::string_view prefix, std::string_view suffix) const {
  std::vector<Index> found;
  for (const std::string& name : names_in(folder_)) {
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    const std::optional<Index> number = parse<Index>(
        std::string_view(name).substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
    if (number && name == fmt::format("{}{:09}{}", prefix, *number, suffix)) {
      found.push_back(*number);
    }
  }
  std::ranges::sort(found, std::greater());
  return found;
}

Path Store::retired_file(Index step) const {
  return folder_ / fmt::format("{}{:09}{}", kRetired, step, kWeights);
}

std::vector<Path> Store::side_files() const {
  std::vector<Path> files;
  for (const std::string& name : names_in(folder_)) {
    if (is_side_file(name)) files.push_back(folder_ / name);
  }
  return files;
}

}  // namespace troupe::checkpoint
