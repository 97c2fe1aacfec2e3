#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/suggest.h"
#include "core/export/export.h"
#include "core/export/saved_parameters.h"

namespace troupe {
namespace {

constexpr std::size_t kBytesInWrite = 1 << 20;
// SentencePiece's sign for a space.
constexpr std::string_view kBlank = "\u2581";

/// The field whose tokens name the rows of the layer's `weight`, if there is one.
std::optional<int> field_of(const config::Layer& layer, const data::Encoding& encoding) {
  const std::string& name =
      layer.has_embedding() ? layer.embedding().field() : layer.softmax().target();
  const std::optional<int> index = encoding.find(name);
  if (!index) return std::nullopt;
  const data::Field& field = encoding.fields[*index];
  return field.has_vocabulary() || field.content == data::Content::kKeys ? index : std::nullopt;
}

const config::Layer& choose_layer(const ConfiguredModel& model, const std::string& wanted) {
  std::vector<std::string> tables;
  for (const config::Layer& layer : model.document.config.model()) {
    if (!field_of(layer, model.encoding)) continue;
    if (wanted.empty() ? layer.has_embedding() : layer.key() == wanted) return layer;
    tables.push_back(layer.key());
  }
  if (wanted.empty()) {
    throw InputError("the model has no embedding with tokens; hashed rows have none");
  }
  throw InputError("the model has no layer '{}' with a row for each token; {}", wanted,
                   suggest(wanted, tables));
}

/// The format ends a token at its first blank.
std::string without_blanks(std::string_view token) {
  std::string word(token.empty() ? kBlank : "");
  for (const char byte : token) {
    const bool is_blank = std::string_view(" \t\n\r\v\f").find(byte) != std::string_view::npos;
    word += is_blank ? kBlank : std::string_view(&byte, 1);
  }
  return word;
}

}  // namespace

std::string export_vectors(const Path& model_folder, const Path& out, const std::string& layer) {
  const ConfiguredModel model = load_model(model_folder);
  const LayerSite site{choose_layer(model, layer)};
  const SavedParameters saved(model, model_folder);
  const ParameterSpec& spec = saved.find(site, "weight");
  const ConstView table = saved.values(spec);
  const std::vector<std::string> tokens =
      spec.admission
          ? saved.tokens(spec)
          : model.encoding.vocabulary(field_of(site.layer, model.encoding).value_or(0)).tokens();

  FileReplacement replacement(out);
  std::string text = fmt::format("{} {}\n", tokens.size(), table.cols);
  Index respelt = 0;
  for (Index row = 0; const std::string& token : tokens) {
    const std::string word = without_blanks(token);
    if (word != token) ++respelt;
    text += fmt::format("{} {}\n", word, fmt::join(to_floats(table.slice_rows(row++, 1)), " "));
    if (text.size() >= kBytesInWrite) replacement.file().write(std::exchange(text, ""));
  }
  replacement.file().write(text);
  replacement.file().sync();
  replacement.commit();

  std::string note = fmt::format("wrote {} vectors of width {} from the layer '{}' to {}",
                                 tokens.size(), table.cols, site.name(), out.string());
  if (const Index hashed = table.rows - std::ssize(tokens); hashed > 0) {
    note += fmt::format("\n{} hashed rows have no tokens, and are left out", hashed);
  }
  if (respelt > 0) {
    note += fmt::format("\nin {} of the tokens, {} stands for a blank", respelt, kBlank);
  }
  return note;
}

}  // namespace troupe
