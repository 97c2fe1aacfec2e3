#include "core/model/model_manifest.h"

#include <nlohmann/json.hpp>

#include "core/base/json_file.h"

namespace troupe {
namespace {

constexpr std::string_view kConfigFormat = "troupe-model";
constexpr std::string_view kProgramFormat = "troupe-parameters";
constexpr std::string_view kSubwordsPrefix = "subwords-";
constexpr std::string_view kJoinedPrefix = "joined-";

void check_is_model(const Path& folder) {
  if (revalidate(manifest_file(folder))) return;
  if (std::filesystem::exists(delta_file(folder))) {
    throw InputError("{}: this is a delta; `troupe compact` makes a model of it", folder.string());
  }
  if (std::filesystem::exists(manifest_file(folder / "model"))) {
    throw InputError("{}: this is a run's folder; its model is {}", folder.string(),
                     (folder / "model").string());
  }
  throw InputError("{}: {}", folder.string(),
                   std::filesystem::exists(folder) ? "this is not a model: it has no model.json"
                                                   : "there is no such folder");
}

void check_version(const nlohmann::json& manifest) {
  if (manifest.at("format") != kConfigFormat && manifest.at("format") != kProgramFormat) {
    throw InputError("this is not a Troupe model");
  }
  const int version = manifest.at("version");
  if (version < 1 || version > kModelFormatVersion) {
    throw InputError("the model has format version {}, and this Troupe reads up to {}", version,
                     kModelFormatVersion);
  }
}

data::Vocabulary read_vocabulary(const nlohmann::json& tokens) {
  data::Vocabulary vocabulary;
  for (const std::string& token : tokens.get<std::vector<std::string>>()) {
    if (vocabulary.find(token)) throw InputError("the token '{}' is listed twice", token);
    vocabulary.add(token);
  }
  return vocabulary;
}

}  // namespace

Path manifest_file(const Path& folder) { return folder / "model.json"; }

Path weights_file(const Path& folder) { return folder / "weights.safetensors"; }

Path delta_file(const Path& folder) { return folder / "delta.json"; }
Path config_file(const Path& folder) { return folder / "config.yaml"; }

// A vocabulary's name may be anything, so the file is named by the number of a field that uses it.
Path subwords_file(const Path& folder, int field) {
  return folder / fmt::format("{}{}.model", kSubwordsPrefix, field);
}

Path joined_file(const Path& folder, int join) {
  return folder / fmt::format("{}{}.jsonl", kJoinedPrefix, join);
}

std::vector<Path> model_files(const Path& folder) {
  std::vector<Path> files{manifest_file(folder), config_file(folder), weights_file(folder)};
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_folder)) {
    const Path& file = entry.path();
    const std::string name = file.filename();
    if ((name.starts_with(kSubwordsPrefix) && name.ends_with(".model")) ||
        (name.starts_with(kJoinedPrefix) && name.ends_with(".jsonl"))) {
      files.push_back(file);
    }
  }
  return files;
}

std::string ModelManifest::to_text() const {
  nlohmann::ordered_json manifest{{"format", has_config ? kConfigFormat : kProgramFormat},
                                  {"version", kModelFormatVersion},
                                  {"vocabularies", nlohmann::json::object()}};
  for (const auto& [name, vocabulary] : vocabularies) {
    manifest["vocabularies"][name] = vocabulary.loaded().tokens();  // It keeps none.
  }
  if (!temperatures.empty()) manifest["temperatures"] = temperatures;
  if (!statistics.empty()) manifest["statistics"] = nlohmann::json(statistics);
  return manifest.dump(0) + "\n";
}

void check_storable(std::string_view text, std::string_view what) {
  try {
    nlohmann::json(text).dump();
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{} must be UTF-8: {}", what, error.what());
  }
}

ModelManifest read_manifest(const Path& folder) {
  check_is_model(folder);
  return read_json(manifest_file(folder), [](const nlohmann::json& json) {
    check_version(json);
    ModelManifest manifest{.has_config = json.at("format") == kConfigFormat};
    manifest.temperatures = json.value("temperatures", Temperatures());
    for (const auto& [head, temperature] : manifest.temperatures) {
      if (temperature > 0) continue;
      throw InputError("the temperature of '{}' must be above 0", head);
    }
    manifest.statistics = json.value("statistics", data::Statistics());
    if (!json.contains("vocabularies")) return manifest;
    for (const auto& entry : json.at("vocabularies").items()) {
      manifest.vocabularies[entry.key()] = read_vocabulary(entry.value());
    }
    return manifest;
  });
}

}  // namespace troupe
