#include <sstream>
#include <utility>

#include "core/base/suggest.h"
#include "core/config/configured_model.h"
#include "core/data/encode/catalog.h"
#include "core/export/export.h"
#include "core/export/exported_model.h"
#include "core/export/vector_file.h"
#include "core/model/model_manifest.h"
#include "core/model/predictor.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe {
namespace {

std::string wrote_vectors(Index count, Index width, std::string_view whose, const Path& out) {
  return fmt::format("wrote {} vectors of width {} {} to {}", count, width, whose, out.string());
}

const ExportedModel::Table& choose_table(const ExportedModel& model, const std::string& wanted) {
  std::vector<std::string> layers;
  for (const ExportedModel::Table& table : model.tables) {
    if (wanted.empty() ? table.is_embedding : table.layer == wanted) return table;
    layers.push_back(table.layer);
  }
  if (wanted.empty()) {
    throw InputError(
        "the model has no `embedding` layer with tokens; hashed rows and groups of columns have "
        "none");
  }
  throw InputError("the model has no layer '{}' with a row for each token; {}", wanted,
                   suggest(wanted, layers));
}

std::string export_table(const Path& model_folder, const Path& out, const VectorOptions& options) {
  const ExportedModel model = load_for_export(model_folder);
  const ExportedModel::Table& chosen = choose_table(model, options.layer);
  const ParameterSpec& spec = model.parameters.spec(chosen.parameter);
  const std::vector<std::string> tokens =
      spec.admission ? model.saved->tokens(spec) : model.encoding.vocabulary(chosen.field).tokens();
  const Index width = spec.cols();
  const auto file = VectorFile::create(options.format, out, {"token", width, std::ssize(tokens)});
  Index row = 0;
  model.saved->read(spec, [&](std::span<const float> rows) {
    for (; !rows.empty(); rows = rows.subspan(width), ++row) {
      if (row < std::ssize(tokens)) file->add(tokens[row], rows.first(width));
    }
  });
  std::string note = wrote_vectors(std::ssize(tokens), width,
                                   fmt::format("from the layer '{}'", chosen.layer), out);
  if (const Index hashed = row - std::ssize(tokens); hashed > 0) {
    note += fmt::format("\n{} hashed rows have no tokens, and are left out", hashed);
  }
  return note + file->commit();
}

/// An item's bias is a last column, in which a user has 1.
Index width_of_vectors(const Head& head) { return head.queries.type().width + (head.bias ? 1 : 0); }

std::string as_notes(const data::Warnings& warnings) {
  std::string notes;
  for (const std::string& warning : warnings) notes += "\nwarning: " + warning;
  return notes;
}

std::string export_items(const ConfiguredModel& model, const Path& weights, const Path& out,
                         VectorOptions::Format format) {
  const Head& head = model.network->output();
  const ParameterRegistry& parameters = model.network->parameters;
  const SavedParameters saved(parameters, weights);
  const auto all_of = [&](Value leaf) {
    return saved.tensor(parameters.spec(parameters.index_of(leaf))).read_all();
  };
  const std::unique_ptr<Device> host = make_cpu_device();
  std::optional<Inference> tower;
  if (head.item_vectors) tower.emplace(model, weights, Runner::Purpose::kPredict, *host);
  const ConstView rows = tower ? tower->item_vectors() : all_of(head.weight);
  const std::vector<float> bias = head.bias ? to_floats(all_of(head.bias)) : std::vector<float>();

  const auto file = VectorFile::create(format, out, {"item", width_of_vectors(head)});
  for (Index item = data::kEndId + 1; item < rows.rows; ++item) {
    std::vector<float> vector = to_floats(rows.slice_rows(item, 1));
    if (head.bias) vector.push_back(bias[item]);
    file->add(tower ? model.encoding.catalog->name(item)
                    : model.encoding.vocabulary(head.field).tokens()[item],
              vector);
  }
  return wrote_vectors(rows.rows - data::kEndId - 1, width_of_vectors(head), "for the items", out) +
         file->commit() + as_notes(tower ? model.encoding.catalog->warnings() : data::Warnings());
}

std::string export_users(const ConfiguredModel& model, const Path& weights, const Path& out,
                         const VectorOptions& options) {
  const Index width = width_of_vectors(model.network->output());
  const Index own_width = model.network->output().queries.type().width;
  const auto file = VectorFile::create(options.format, out, {"user", width});
  Index count = 0;
  const auto take = [&](std::span<const data::Example> examples, std::span<const double> vectors,
                        const Layout& /*layout*/) {
    for (const data::Example& example : examples) {
      std::vector<float> vector(width, 1);
      std::ranges::copy(std::exchange(vectors, vectors.subspan(own_width)).first(own_width),
                        vector.begin());
      if (example.is_blank) continue;
      file->add(example.columns[0][0], vector);
      ++count;
    }
  };
  const std::unique_ptr<Device> host = make_cpu_device();
  PredictOptions of_users;
  of_users.take_rows = take;
  Inference inference(model, weights, Runner::Purpose::kPredict, *host,
                      of_users.only_value(*model.network));
  Predictor predictor(model, inference, of_users);
  std::string notes;
  const auto warn = [&](const data::Warnings& warnings) { notes += as_notes(warnings); };
  std::ostringstream headers;
  predictor.predict_files(options.users, headers, warn);
  warn(predictor.warnings());
  return wrote_vectors(count, width, "for the users", out) + file->commit() + notes;
}

}  // namespace

std::string export_vectors(const Path& model_folder, const Path& out,
                           const VectorOptions& options) {
  if (options.layer.empty() && options.format != VectorOptions::Format::kWord2vec) {
    ConfiguredModel model = load_model(model_folder, options.settings);
    const Path weights = weights_file(model_folder);
    if (model.network->output().form == Head::Form::kItems) {
      return options.users.empty() ? export_items(model, weights, out, options.format)
                                   : export_users(model, weights, out, options);
    }
  }
  if (!options.users.empty() || !options.settings.empty()) {
    throw InputError("--users and --set are for a model that ranks the items of histories");
  }
  return export_table(model_folder, out, options);
}

}  // namespace troupe
