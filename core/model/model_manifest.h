#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/data/encode/number_statistics.h"
#include "core/data/encode/vocabulary.h"
#include "core/metrics/calibration.h"

namespace troupe {

/// The layout of a model's folder. docs/formats.md describes it; raise the version with any change
/// that an earlier release would misread, and keep reading all earlier versions.
inline constexpr int kModelFormatVersion = 1;

/// The file that marks a folder as a model.
Path manifest_file(const Path& folder);
Path weights_file(const Path& folder);
Path config_file(const Path& folder);
Path subwords_file(const Path& folder, int field);
Path joined_file(const Path& folder, int join);
/// The file that marks a folder as the delta between two models.
Path delta_file(const Path& folder);
/// All the files that a model has, the manifest first.
std::vector<Path> model_files(const Path& folder);

struct ModelManifest {
  [[nodiscard]] std::string to_text() const;

  bool has_config = false;  ///< Or else its graph is the code of the program that trained it.
  std::map<std::string, data::Vocabulary> vocabularies;
  Temperatures temperatures;
  data::Statistics statistics;
};

/// Throws InputError unless the folder is a model that this release can read.
ModelManifest read_manifest(const Path& folder);

/// Throws InputError unless a manifest can hold it.
void check_storable(std::string_view text, std::string_view what);

}  // namespace troupe
