#include "core/config/configured_model.h"

#include "core/config/decode_options.h"
#include "core/config/encoding.h"
#include "core/config/model_spec.h"
#include "core/config/sources.h"
#include "core/data/encode/catalog.h"
#include "core/model/length_limits.h"

namespace troupe {
namespace {

void write_unless_there(const Path& path, std::string_view content) {
  if (revalidate(path) && read_file(path) == content) return;
  remove_drafts_of(path);
  replace_file(path, content);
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

/// Unless a setting names another, a joined table is the model's own copy.
void find_joined_tables(const Path& folder, config::Document& document) {
  for (int index = 0; config::Join & join : *document.config.mutable_data()->mutable_join()) {
    if (join.files().empty()) {
      join.add_files(absolute(joined_file(folder, index)));
      join.set_encoding("utf-8");
    }
    ++index;
  }
  config::resolve_joins(document);
}

void load_statistics(const Path& folder, data::Statistics kept, data::Encoding& encoding) {
  for (const data::Field& field : encoding.fields) {
    if (!field.needs_statistics()) continue;
    const auto found = kept.find(field.name);
    if (found != kept.end() && found->second.fits(field.width, field.quantiles)) continue;
    throw InputError(
        "{}: the file is damaged, or does not fit the config: it has no such statistics as '{}' "
        "needs",
        manifest_file(folder).string(), field.name);
  }
  encoding.statistics = std::move(kept);
}

}  // namespace

void save_model(const Model& model, const config::Document& document,
                const Temperatures& temperatures, const Path& folder) {
  // A model may be handed to others, who have no use for the paths of its data.
  config::Config config = document.config;
  config::forget_sources(config);
  write_unless_there(config_file(folder), config::to_yaml(config));
  for (int index = 0; const data::Field& field : model.encoding.fields) {
    if (field.subwords) write_unless_there(subwords_file(folder, index), field.subwords->model());
    ++index;
  }
  for (int index = 0; const std::string& table : model.encoding.format->joined_tables()) {
    write_unless_there(joined_file(folder, index++), table);
  }

  write_unless_there(manifest_file(folder),
                     ModelManifest{.has_config = true,
                                   .vocabularies = model.encoding.vocabularies,
                                   .temperatures = temperatures,
                                   .statistics = model.encoding.statistics}
                         .to_text());
}

ConfiguredModel load_model(const Path& folder, std::span<const std::string> settings) {
  ModelManifest manifest = read_manifest(folder);
  if (!manifest.has_config) {
    throw InputError(
        "{}: a program trained this model, and has its graph; load it there with "
        "troupe::Model or troupe.nn.Model",
        folder.string());
  }
  ConfiguredModel model{{}, config::load_document(config_file(folder), settings)};
  find_joined_tables(folder, model.document);
  model.encoding = config::make_encoding(model.document);
  for (const data::Field& field : model.encoding.fields) {
    // The places of words have no tokens, and a --set of `long_texts` may only now ask for them.
    if (field.encoder && field.encoder->part == data::EncoderField::Part::kWordStarts) {
      manifest.vocabularies.try_emplace(field.vocabulary);
    }
    if (manifest.vocabularies.contains(field.vocabulary)) continue;
    throw InputError(
        "{}: the file is damaged, or does not fit the config: it has no vocabulary '{}'",
        manifest_file(folder).string(), field.vocabulary);
  }
  model.encoding.vocabularies = std::move(manifest.vocabularies);
  load_subwords(folder, model.encoding);
  model.encoding.make_word_pieces();
  load_statistics(folder, std::move(manifest.statistics), model.encoding);
  data::make_catalog(model.encoding);
  model.decode = config::make_decode_options(model.document);
  if (model.document.config.train().calibrate()) {
    model.temperatures = std::move(manifest.temperatures);
  }
  model.network = config::build_network(model.document, model.encoding, model.temperatures);
  if (!model.document.config.train().has_window()) limit_lengths(*model.network, model.encoding);
  return model;
}

}  // namespace troupe
