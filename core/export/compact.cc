// Applying a chain of deltas to a model. It edits lists of runs of rows, and copies each row once.

#include <algorithm>
#include <deque>

#include "core/export/delta_folder.h"
#include "core/export/export.h"
#include "core/model/model_manifest.h"

namespace troupe {
namespace {

struct RowSource {
  const SafetensorsReader& file;
  SavedTensor tensor;
};

/// A tensor as it is after some deltas.
struct EditedTensor {
  struct Run {
    RowSource* source = nullptr;
    Index first = 0;
    Index count = 0;
  };

  TensorInfo info;
  std::deque<Run> runs;
};

std::span<const Index> row_numbers(const SafetensorsReader& changes, const std::string& name) {
  const Index count = changes.info_of(name).rows();
  const ConstView list = changes.tensor({name, DType::kInt64, {count, 1}}).read_all();
  return {list.row<Index>(0), static_cast<std::size_t>(count)};
}

/// `added` is one run, which has a row for each of `rows`.
EditedTensor apply_edits(EditedTensor old, std::span<const Index> dropped,
                         std::span<const Index> rows, const EditedTensor& added) {
  const auto require = [&](bool holds) {
    if (!holds) throw InputError("its edits of '{}' do not fit", old.info.name);
  };
  require(added.info.shape.size() == 2 && added.info.rows() == std::ssize(rows) &&
          added.info.row_bytes() == old.info.row_bytes());
  EditedTensor result{added.info};
  Index old_rows = 0;  // So many have been dealt with, as for the next two.
  Index new_rows = 0;
  Index added_rows = 0;
  while (!old.runs.empty() || !rows.empty()) {
    if (!rows.empty() && rows.front() == new_rows) {
      result.runs.push_back({added.runs.front().source, added_rows++, 1});
      rows = rows.subspan(1);
      ++new_rows;
      continue;
    }
    require(!old.runs.empty());
    EditedTensor::Run& run = old.runs.front();
    Index count = 1;
    if (!dropped.empty() && dropped.front() == old_rows) {
      dropped = dropped.subspan(1);
    } else {
      count = std::min({run.count, dropped.empty() ? run.count : dropped.front() - old_rows,
                        rows.empty() ? run.count : rows.front() - new_rows});
      require(count > 0);
      result.runs.push_back({run.source, run.first, count});
      new_rows += count;
    }
    old_rows += count;
    run = {run.source, run.first + count, run.count - count};
    if (run.count == 0) old.runs.pop_front();
  }
  result.info.shape.front() = new_rows;
  return result;
}

/// A model's tensors and files, each from the last place that has it.
class EditedModel {
 public:
  explicit EditedModel(const Path& base) {
    const SafetensorsReader& weights = readers_.emplace_back(weights_file(base));
    for (const std::string& name : weights.names()) tensors_[name] = whole(weights, name);
    for (const std::string& name : other_files_of(base)) files_[name] = base / name;
  }

  void apply(const Path& folder, const DeltaManifest& manifest) {
    const SafetensorsReader& changes = readers_.emplace_back(DeltaManifest::changes_file(folder));
    std::map<std::string, EditedTensor> tensors;
    for (const auto& [name, edited] : manifest.tensors) {
      EditedTensor& tensor = tensors[name] = whole(changes, name);
      if (edited.empty()) continue;
      if (!tensors_.contains(name)) throw InputError("the model before it has no '{}'", name);
      tensor = apply_edits(std::move(tensors_[name]),
                           row_numbers(changes, DeltaManifest::dropped_rows(edited)),
                           row_numbers(changes, DeltaManifest::new_rows(edited)), tensor);
    }
    tensors_ = std::move(tensors);

    std::map<std::string, Path> files;
    for (const std::string& name : manifest.files) {
      const Path own = DeltaManifest::files_folder(folder) / name;
      files[name] = revalidate(own) || !files_.contains(name) ? own : files_[name];
    }
    files_ = std::move(files);
  }

  void write(const Path& folder) const {
    for (const auto& [name, file] : files_) copy_synced(file, folder / name);
    std::vector<TensorInfo> infos;
    for (const auto& [name, tensor] : tensors_) infos.push_back(tensor.info);
    SafetensorsWriter writer(weights_file(folder), SafetensorsLayout(std::move(infos)));
    for (const auto& entry : tensors_) {
      for (const auto& [source, first, count] : entry.second.runs) {
        for_pieces(source->file, source->tensor, first, count,
                   [&](std::span<const std::byte> bytes) { writer.append(entry.first, bytes); });
      }
    }
    writer.commit();
  }

 private:
  EditedTensor whole(const SafetensorsReader& file, const std::string& name) {
    EditedTensor all{file.info_of(name)};
    RowSource& source = sources_.emplace_back(file, file.tensor(all.info));
    if (all.info.rows() > 0) all.runs.push_back({&source, 0, all.info.rows()});
    return all;
  }

  std::deque<SafetensorsReader> readers_;
  std::deque<RowSource> sources_;
  std::map<std::string, EditedTensor> tensors_;
  std::map<std::string, Path> files_;
};

}  // namespace

std::string compact_deltas(const Path& base, std::span<const Path> deltas, const Path& out) {
  FolderDraft draft(out);
  std::uint64_t digest = digest_of_model(base);
  EditedModel model(base);
  for (const Path* before = &base; const Path& folder : deltas) {
    const DeltaManifest manifest = DeltaManifest::read(folder);
    if (manifest.base != digest) {
      throw InputError("{} does not follow {}; give the model and then all its deltas, in order",
                       folder.string(), before->string());
    }
    try {
      model.apply(folder, manifest);
    } catch (const InputError& error) {
      throw InputError("{}: {}", folder.string(), error.what());
    }
    digest = manifest.result;
    before = &folder;
  }
  model.write(draft.path());
  if (digest_of_model(draft.path()) != digest) {
    throw InputError(
        "the result is not the model that {} was made from; a file of the deltas was altered",
        deltas.back().string());
  }
  draft.commit();
  return fmt::format("wrote the model after {} delta{} to {}", deltas.size(),
                     deltas.size() == 1 ? "" : "s", out.string());
}

}  // namespace troupe
