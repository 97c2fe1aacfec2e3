#include "dist/train/model.h"

#include <nlohmann/json.hpp>

#include "core/config/encoding.h"

namespace troupe {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormatName = "troupe-model";

Path manifest_file(const Path& folder) { return folder / "model.json"; }
Path config_file(const Path& folder) { return folder / "config.yaml"; }

constexpr std::string_view kSubwordsPrefix = "subwords-";

/// A vocabulary's name may be anything, so the file is named by the number of a field that uses it.
Path subwords_file(const Path& folder, int field) {
  return folder / fmt::format("{}{}.model", kSubwordsPrefix, field);
}

void load_subwords(const Path& folder, data::Encoding& encoding) {
  for (int index = 0; index < std::ssize(encoding.fields); ++index) {
    const data::Field& field = encoding.fields[index];
    if (field.units != data::Units::kSubwords || field.subwords) continue;
    const Path path = subwords_file(folder, index);
    std::string bytes = read_file(path);
    try {
      encoding.set_subwords(field.vocabulary, std::move(bytes));
    } catch (const InputError& error) {
      throw InputError("{}: {}", path.string(), error.what());
    }
  }
}

void check_is_model(const Path& folder) {
  if (std::filesystem::exists(manifest_file(folder))) return;
  if (std::filesystem::exists(manifest_file(folder / "model"))) {
    throw InputError("{}: this is a run's folder; its model is {}", folder.string(),
                     (folder / "model").string());
  }
  throw InputError("{}: {}", folder.string(),
                   std::filesystem::exists(folder) ? "this is not a model: it has no model.json"
                                                   : "there is no such folder");
}

void check_version(const Json& manifest, const Path& path) {
  if (manifest.at("format") != kFormatName) {
    throw InputError("{}: this is not a Troupe model", path.string());
  }
  const int version = manifest.at("version");
  if (version < 1 || version > kModelFormatVersion) {
    throw InputError("{}: the model has format version {}, and this Troupe reads up to {}",
                     path.string(), version, kModelFormatVersion);
  }
}

data::Vocabulary read_vocabulary(const Json& tokens, const Path& path) {
  data::Vocabulary vocabulary;
  for (const std::string& token : tokens.get<std::vector<std::string>>()) {
    if (vocabulary.find(token)) {
      throw InputError("{}: the token '{}' is listed twice", path.string(), token);
    }
    vocabulary.add(token);
  }
  return vocabulary;
}

}  // namespace

Path weights_file(const Path& folder) { return folder / "weights.safetensors"; }

std::vector<Path> model_files(const Path& folder) {
  std::vector<Path> files{manifest_file(folder), config_file(folder), weights_file(folder)};
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_folder)) {
    const Path& file = entry.path();
    if (file.filename().string().starts_with(kSubwordsPrefix) && file.extension() == ".model") {
      files.push_back(file);
    }
  }
  return files;
}

void save_model(const Model& model, const Path& folder) {
  // A model may be handed to others, who have no use for the paths of its data.
  config::Config config = model.document.config;
  config.mutable_data()->clear_train();
  config.mutable_data()->clear_dev();
  config.mutable_train()->clear_init_from();
  for (config::Field& field : *config.mutable_data()->mutable_fields()) field.clear_subword_model();
  replace_file(config_file(folder), config::to_yaml(config));
  for (int index = 0; const data::Field& field : model.encoding.fields) {
    if (field.subwords) replace_file(subwords_file(folder, index), field.subwords->model());
    ++index;
  }

  nlohmann::ordered_json manifest{{"format", kFormatName}, {"version", kModelFormatVersion}};
  for (const auto& [name, vocabulary] : model.encoding.vocabularies) {
    manifest["vocabularies"][name] = vocabulary.tokens();
  }
  replace_file(manifest_file(folder), manifest.dump(0) + "\n");
}

Model load_model(const Path& folder, std::span<const std::string> settings) {
  check_is_model(folder);
  const Path path = manifest_file(folder);
  try {
    const Json manifest = Json::parse(read_file(path));
    check_version(manifest, path);
    Model model{.document = config::load_document(config_file(folder), settings)};
    model.encoding = config::make_encoding(model.document);
    for (const data::Field& field : model.encoding.fields) {
      model.encoding.vocabularies[field.vocabulary] =
          read_vocabulary(manifest.at("vocabularies").at(field.vocabulary), path);
    }
    load_subwords(folder, model.encoding);
    model.decode = config::make_decode_options(model.document);
    model.network = config::build_network(model.document, model.encoding);
    return model;
  } catch (const Json::exception& error) {
    throw InputError("{}: the file is damaged, or does not fit the config: {}", path.string(),
                     error.what());
  }
}

}  // namespace troupe
