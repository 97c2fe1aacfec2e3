#include "core/config/sources.h"

#include <algorithm>
#include <array>

#include "core/config/column_groups.h"
#include "core/config/formats.h"
#include "core/config/tables.h"
#include "core/data/formats/table_columns.h"
#include "core/data/io/parquet_file.h"

namespace troupe::config {
namespace {

using Paths = google::protobuf::RepeatedPtrField<std::string>;

std::vector<Path> resolve_files(Paths& paths, const std::string& key, const Locations& locations) {
  return locations.blame(key, [&] {
    std::vector<Path> files = data::expand_globs({paths.begin(), paths.end()});
    paths.Clear();
    for (const Path& file : files) {
      data::check_rereadable(file);
      paths.Add(std::filesystem::absolute(file).string());
    }
    return files;
  });
}

/// As many as its sentences would have in lines of text.
int count_conll_columns_in_table(const Data& options, const Path& file) {
  const std::vector<data::FoundColumn> found = data::find_table_columns({&file, 1}, {}, {});
  return static_cast<int>(std::ranges::count_if(options.columns(), [&](std::string name) {
    if (!name.ends_with('?')) return name != "...";
    name.pop_back();
    const auto renamed = std::ranges::find(options.column_names(), name, &ColumnName::key);
    if (renamed != options.column_names().end()) name = renamed->name();
    return std::ranges::any_of(found, [&](const data::FoundColumn& column) {
      return data::lowercase(column.name) == data::lowercase(name);
    });
  }));
}

void resolve_conll_columns(Document& document, const Path& file) {
  Data& options = *document.config.mutable_data();
  if (options.columns().empty()) {
    for (const char* name : {"word", "pos?", "...", "tag"}) options.add_columns(name);
  }
  if (options.has_column_count()) return;
  if (data::is_parquet(file)) {
    return options.set_column_count(count_conll_columns_in_table(options, file));
  }
  const data::Dialect dialect = dialect_of(document);
  const data::ConllShape shape = data::find_conll_shape(file, dialect, dialect.columns);
  options.set_column_count(shape.count);
  if (shape.needs_tabs) options.set_delimiter("tab");
}

}  // namespace

Sources resolve_sources(Document& document) {
  Data& options = *document.config.mutable_data();
  const Locations& locations = document.locations;
  if (options.train().empty()) locations.fail("data.train", "there is no training data");
  Sources sources{.train = {resolve_files(*options.mutable_train(), "data.train", locations)}};
  sources.train.dropped_items = options.test_items();
  sources.train.split = data::Split::kTraining;

  const Dev& dev = options.dev();
  if (std::ranges::count(
          std::array{!dev.files().empty(), dev.has_held_out(), dev.last_item(), dev.has_from()},
          true) > 1) {
    locations.fail("data.dev", "give either files or held_out or last_item or from");
  }
  if (!dev.files().empty()) {
    try {
      sources.dev = {resolve_files(*options.mutable_dev()->mutable_files(), "data.dev", locations)};
    } catch (const InputError& error) {
      throw InputError("{}; `--set data.dev=` trains without a dev set", error.what());
    }
  } else if (dev.has_held_out()) {
    sources.dev = sources.train;
    sources.dev->takes = [share = dev.held_out()](std::uint64_t key) {
      return data::is_held_out(key, share);
    };
    sources.train.takes = std::not_fn(sources.dev->takes);
  } else if (dev.last_item() || dev.has_from()) {
    sources.dev = sources.train;
    sources.dev->split = data::Split::kDev;
    if (dev.last_item()) sources.train.dropped_items += options.targets();
  }

  resolve_joins(document);
  find_grouped_columns(document);
  find_vector_widths(document);
  if (options.has_cache()) options.set_cache(cache_of(document.config).folder.string());

  if (options.format() == Data::CONLL) resolve_conll_columns(document, sources.train.files[0]);
  return sources;
}

void resolve_joins(Document& document) {
  for (Join& join : *document.config.mutable_data()->mutable_join()) {
    resolve_files(*join.mutable_files(), "data.join." + join.key() + ".files", document.locations);
  }
}

data::Cache cache_of(const Config& config) {
  const std::string& folder = config.data().cache();
  return {folder.empty() ? data::Cache::default_folder()
                         : std::filesystem::absolute(data::path_meant(folder))};
}

void load_subword_models(Document& document, data::Encoding& encoding) {
  for (Field& options : *document.config.mutable_data()->mutable_fields()) {
    if (!options.has_subword_model()) continue;
    const std::string& vocabulary = encoding.field(options.key()).vocabulary;
    const Path file = data::path_meant(options.subword_model());
    document.locations.blame("data.fields." + options.key() + ".subword_model",
                             [&] { encoding.set_subwords(vocabulary, read_file(file)); });
    options.set_subword_model(std::filesystem::absolute(file).string());
  }
}

bool is_path(std::string_view key) {
  return key == "data.train" || key == "data.dev.files" || key == "data.cache" ||
         key == "train.init_from.model" || key == "train.continue_from" ||
         key == "cluster.table_folder" || key.ends_with(".subword_model") ||
         key.ends_with(".vectors.file") || key.ends_with(".pretrained.from") ||
         (key.starts_with("data.join.") && key.ends_with(".files"));
}

void forget_sources(Config& config) {
  Data& options = *config.mutable_data();
  options.clear_train();
  options.clear_dev();
  options.clear_cache();
  for (Join& join : *options.mutable_join()) join.clear_files();
  options.clear_as_released();
  for (Field& field : *options.mutable_fields()) field.clear_subword_model();
  config.mutable_train()->clear_init_from();
  config.mutable_train()->clear_continue_from();
  if (config.has_cluster()) config.mutable_cluster()->clear_table_folder();
  for (Layer& layer : *config.mutable_model()) {
    if (layer.has_embedding()) layer.mutable_embedding()->clear_vectors();
    if (layer.has_pretrained()) layer.mutable_pretrained()->clear_from();
  }
}

}  // namespace troupe::config
