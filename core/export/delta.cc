// Finding the rows in which two models differ.

#include <cstring>
#include <optional>

#include "core/base/checksum.h"
#include "core/export/delta_folder.h"
#include "core/export/export.h"
#include "core/model/model_manifest.h"
#include "core/optim/saved_keyed_table.h"

namespace troupe {
namespace {

/// The new tensor is the old one without the dropped rows, and with others put in. All rise.
struct Edits {
  std::vector<Index> dropped;  ///< Among the old rows.
  std::vector<Index> rows;     ///< Among the new rows.
  std::vector<RawKey> removed_keys;
};

/// One model's side of a comparison. A table of raw keys is sorted by them, and any other by row.
struct ComparedTensor {
  ComparedTensor(const SafetensorsReader& weights, const std::string& name)
      : values(weights.tensor(weights.info_of(name))) {
    const std::string of_keys = SavedKeyedTable::keys_name(name);
    if (weights.has(of_keys)) keys = weights.tensor({of_keys, DType::kInt64, {values.rows(), 2}});
  }

  [[nodiscard]] bool has_ended() const { return next == values.rows(); }
  auto order() {
    if (!keys) return std::pair(static_cast<std::uint64_t>(next), RawKey());
    return SavedKeyedTable::order_of(*reinterpret_cast<const RawKey*>(keys->read(next, 1).data));
  }

  SavedTensor values;
  std::optional<SavedTensor> keys;
  Index next = 0;
};

/// Nothing, if the old model has no such tensor to build on.
std::optional<Edits> find_edits(const SafetensorsReader& old_weights,
                                const SafetensorsReader& weights, const std::string& name) {
  constexpr Index kBytesBetweenReleases = 8 << 20;
  const TensorInfo info = weights.info_of(name);
  if (!old_weights.has(name) || info.shape.size() == 1) return std::nullopt;
  ComparedTensor old(old_weights, name);
  ComparedTensor now(weights, name);
  if (old_weights.info_of(name).dtype != info.dtype || old.values.row_bytes() != info.row_bytes() ||
      old.keys.has_value() != now.keys.has_value()) {
    return std::nullopt;
  }
  Edits edits;
  for (Index bytes = 0; !old.has_ended() || !now.has_ended(); bytes += info.row_bytes()) {
    if (now.has_ended() || (!old.has_ended() && old.order() < now.order())) {
      if (old.keys) edits.removed_keys.push_back(old.order().second);
      edits.dropped.push_back(old.next++);
    } else if (old.has_ended() || now.order() < old.order()) {
      edits.rows.push_back(now.next++);
    } else if (std::memcmp(old.values.read(old.next++, 1).data, now.values.read(now.next++, 1).data,
                           info.row_bytes()) != 0) {
      edits.dropped.push_back(old.next - 1);
      edits.rows.push_back(now.next - 1);
    }
    if (bytes < kBytesBetweenReleases) continue;
    old_weights.release_pages();
    weights.release_pages();
    bytes = 0;
  }
  return edits;
}

/// That of a table, for its keys.
std::string owner_of(const std::string& name, const SafetensorsReader& weights) {
  const std::string table = name.substr(0, name.rfind('.'));
  return name == SavedKeyedTable::keys_name(table) && weights.has(table) ? table : name;
}

void write_changes(const Path& path, const SafetensorsReader& weights,
                   const DeltaManifest& manifest, const std::map<std::string, Edits>& edits) {
  std::vector<TensorInfo> tensors;
  std::map<std::string, std::span<const std::byte>> lists;
  const auto add_list = [&](const std::string& name, const auto& list) {
    const Index width = Index{sizeof(list[0])} / size_of(DType::kInt64);
    tensors.push_back({name, DType::kInt64, {std::ssize(list), width}});
    lists[name] = std::as_bytes(std::span(list));
  };
  for (const auto& [name, edited] : manifest.tensors) {
    TensorInfo& info = tensors.emplace_back(weights.info_of(name));
    if (!edited.empty()) info.shape.front() = std::ssize(edits.at(edited).rows);
  }
  for (const auto& [name, own] : edits) {
    add_list(DeltaManifest::dropped_rows(name), own.dropped);
    add_list(DeltaManifest::new_rows(name), own.rows);
    if (weights.has(SavedKeyedTable::keys_name(name))) {
      add_list(DeltaManifest::removed_keys(name), own.removed_keys);
    }
  }

  SafetensorsWriter writer(path, SafetensorsLayout(std::move(tensors)));
  for (const auto& [name, bytes] : lists) writer.append(name, bytes);
  for (const auto& entry : manifest.tensors) {
    SavedTensor tensor = weights.tensor(weights.info_of(entry.first));
    const auto append = [&](std::span<const std::byte> bytes) {
      writer.append(entry.first, bytes);
    };
    if (entry.second.empty()) {
      for_pieces(weights, tensor, 0, tensor.rows(), append);
      continue;
    }
    for (const Index row : edits.at(entry.second).rows) for_pieces(weights, tensor, row, 1, append);
  }
  writer.commit();
}

}  // namespace

std::string export_delta(const Path& model_folder, const Path& out, const Path& since) {
  FolderDraft draft(out);
  DeltaManifest manifest{.base = digest_of_model(since),
                         .result = digest_of_model(model_folder),
                         .files = other_files_of(model_folder)};
  for (const std::string& name : manifest.files) {
    if (revalidate(since / name) && checksum_of(since / name) == checksum_of(model_folder / name)) {
      continue;
    }
    copy_synced(model_folder / name, DeltaManifest::files_folder(draft.path()) / name);
  }

  const SafetensorsReader old_weights(weights_file(since));
  const SafetensorsReader weights(weights_file(model_folder));
  std::map<std::string, Edits> edits;
  Index changed = 0;
  Index all = 0;
  for (const std::string& name : weights.names()) {  // A table comes before its keys.
    const std::string owner = owner_of(name, weights);
    if (owner == name) {
      const Index rows = weights.info_of(name).rows();
      std::optional<Edits> found = find_edits(old_weights, weights, name);
      all += rows;
      changed += found ? std::ssize(found->rows) : rows;
      if (found) edits[name] = *std::move(found);
    }
    manifest.tensors[name] = edits.contains(owner) ? owner : "";
  }
  write_changes(DeltaManifest::changes_file(draft.path()), weights, manifest, edits);
  replace_file(delta_file(draft.path()), manifest.to_text());
  draft.commit();
  return fmt::format("wrote the {} of {} rows that differ from {} to {}", changed, all,
                     since.string(), out.string());
}

}  // namespace troupe
