#include <fmt/ranges.h>

#include "core/base/suggest.h"
#include "core/export/export.h"
#include "core/export/exported_model.h"
#include "core/export/output_file.h"

namespace troupe {
namespace {

constexpr std::size_t kBytesInWrite = 1 << 20;
// SentencePiece's sign for a space.
constexpr std::string_view kBlank = "\u2581";

const ExportedModel::Table& choose_table(const ExportedModel& model, const std::string& wanted) {
  std::vector<std::string> layers;
  for (const ExportedModel::Table& table : model.tables) {
    if (wanted.empty() ? table.is_embedding : table.layer == wanted) return table;
    layers.push_back(table.layer);
  }
  if (wanted.empty()) {
    throw InputError("the model has no embedding with tokens; hashed rows have none");
  }
  throw InputError("the model has no layer '{}' with a row for each token; {}", wanted,
                   suggest(wanted, layers));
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
  const ExportedModel model = load_for_export(model_folder);
  const ExportedModel::Table& chosen = choose_table(model, layer);
  const ParameterSpec& spec = model.parameters.spec(chosen.parameter);
  const ConstView table = model.saved->tensor(spec).read_all();
  const std::vector<std::string> tokens =
      spec.admission ? model.saved->tokens(spec) : model.encoding.vocabulary(chosen.field).tokens();

  FileReplacement replacement(cleared_for_export(out));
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
                                 tokens.size(), table.cols, chosen.layer, out.string());
  if (const Index hashed = table.rows - std::ssize(tokens); hashed > 0) {
    note += fmt::format("\n{} hashed rows have no tokens, and are left out", hashed);
  }
  if (respelt > 0) {
    note += fmt::format("\nin {} of the tokens, {} stands for a blank", respelt, kBlank);
  }
  return note;
}

}  // namespace troupe
