#include "core/export/delta_folder.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "core/base/checksum.h"
#include "core/base/json_file.h"
#include "core/base/random.h"
#include "core/model/model_manifest.h"

namespace troupe {
namespace {

constexpr std::string_view kDeltaFormat = "troupe-delta";

}  // namespace

DeltaManifest DeltaManifest::read(const Path& folder) {
  const Path path = delta_file(folder);
  if (!revalidate(path)) {
    throw InputError("{}: this is not a delta: it has no delta.json", folder.string());
  }
  return read_json(path, [](const nlohmann::json& json) {
    const int version = json.at("version");
    if (json.at("format") != kDeltaFormat || version < 1 || version > kDeltaFormatVersion) {
      throw InputError("it has format version {}, and this Troupe reads deltas up to {}", version,
                       kDeltaFormatVersion);
    }
    const auto digest = [&](const char* key) {
      try {
        return std::stoull(json.at(key).get<std::string>(), nullptr, 16);
      } catch (const std::logic_error&) {
        throw InputError("the file is damaged: a digest is no number");
      }
    };
    DeltaManifest manifest{digest("base"), digest("result"), json.at("tensors"), json.at("files")};
    for (const Path file : manifest.files) {
      if (file == file.filename() && !file.string().starts_with('.')) continue;
      throw InputError("'{}' is no file of a model", file.string());
    }
    return manifest;
  });
}

std::string DeltaManifest::to_text() const {
  const nlohmann::ordered_json json{{"format", kDeltaFormat},
                                    {"version", kDeltaFormatVersion},
                                    {"base", fmt::format("{:016x}", base)},
                                    {"result", fmt::format("{:016x}", result)},
                                    {"tensors", tensors},
                                    {"files", files}};
  return json.dump(2) + "\n";
}

std::vector<std::string> other_files_of(const Path& model_folder) {
  std::vector<std::string> names;
  for (const Path& file : model_files(model_folder)) {
    if (file != weights_file(model_folder) && revalidate(file)) names.push_back(file.filename());
  }
  std::ranges::sort(names);
  return names;
}

std::uint64_t digest_of_model(const Path& folder) {
  read_manifest(folder);
  RandomKey key;
  for (const std::string& name : other_files_of(folder)) {
    key = key.with(name).with(checksum_of(folder / name));
  }
  const SafetensorsReader weights(weights_file(folder));
  for (const std::string& name : weights.names()) {
    const TensorInfo info = weights.info_of(name);
    SavedTensor tensor = weights.tensor(info);
    Checksum sum;
    for_pieces(weights, tensor, 0, tensor.rows(), [&](auto bytes) { sum.add(bytes); });
    key = key.with(name).with(name_of(info.dtype)).with(sum.value());
    for (const Index size : info.shape) key = key.with(size);
  }
  return key.bits();
}

void for_pieces(const SafetensorsReader& file, SavedTensor& tensor, Index first, Index count,
                const std::function<void(std::span<const std::byte>)>& take) {
  constexpr Index kBytesInPiece = 8 << 20;
  const Index piece = ceil_div(kBytesInPiece, tensor.row_bytes());
  for (const Index end = first + count; first < end;) {
    const Index next = std::min(round_up(first + 1, piece), end);
    const ConstView rows = tensor.read(first, next - first);
    take({rows.data, static_cast<std::size_t>(rows.bytes())});
    if (next % piece == 0) file.release_pages();
    first = next;
  }
}

FolderDraft::FolderDraft(const Path& target)
    : target_(target.has_filename() ? target : target.parent_path()) {
  // What cannot be removed, such as a link or a mount point, cannot be replaced in the end either.
  if (::rmdir(target_.c_str()) != 0 && errno != ENOENT) {
    throw InputError("{}: it is there already; give a new folder", target_.string());
  }
  remove_drafts_of(target_);
  make_folder(draft_ = new_draft_name(target_));
}

FolderDraft::~FolderDraft() {
  std::error_code is_committed;
  std::filesystem::remove_all(draft_, is_committed);
}

void FolderDraft::commit() {
  sync_folder(draft_);
  std::filesystem::rename(draft_, target_);
  sync_folder(target_ / "..");
}

void copy_synced(const Path& from, const Path& to) {
  make_folder(to.parent_path());
  File copy = File::create(to);
  copy.write(File::open(from));
  copy.sync();
  sync_folder(to.parent_path());
}

}  // namespace troupe
