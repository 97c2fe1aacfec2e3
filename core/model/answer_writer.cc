#include "core/model/answer_writer.h"

#include <fmt/ranges.h>

#include "core/base/parse.h"
#include "core/base/raw_key.h"
#include "core/report/json.h"

namespace troupe {
namespace {

/// More digits than float32 has would only be noise.
double rounded(double score) { return parse<double>(fmt::format("{:.7g}", score)).value_or(score); }

const char* name_of_choices(const config::Network& network) {
  if (network.step) return "outputs";
  return network.queries ? "items" : "labels";
}

Json answer_of(const data::Example& example, const Answer& answer, const Model& model) {
  Json texts = Json::array();
  Json scores = Json::array();
  for (const std::vector<Choice>& choices : answer) {
    texts.push_back(Json::array());
    scores.push_back(Json::array());
    for (const auto& [text, score] : choices) {
      texts.back().push_back(text);
      scores.back().push_back(rounded(score));
    }
  }
  const config::Network& network = *model.network;
  if (network.step || !answers_each_token(network)) {
    return {{name_of_choices(network), texts.front()}, {"scores", scores.front()}};
  }
  return {{"tokens", tagged_words(example, model)}, {"labels", texts}, {"scores", scores}};
}

/// For each example, a value or lists of them, as deep as the field is ragged.
std::vector<Json> nested_values(const data::Field& field, const data::FieldBatch& batch) {
  std::vector<Json> rows;
  if (field.content == data::Content::kNumbers) {
    rows.assign(batch.numbers.begin(), batch.numbers.end());
  } else if (field.content == data::Content::kKeys) {
    for (const RawKey key : batch.keys) rows.emplace_back(token_of(key));
  } else {
    const std::vector<Index>& ids = field.is_generated ? batch.previous : batch.ids;
    rows.assign(ids.begin(), ids.end());
  }
  for (const Layout* level = batch.layout.get(); level->parent(); level = level->parent().get()) {
    std::vector<Json> lists;
    for (Index begin = 0; const Index end : level->offsets().subspan(1)) {
      lists.emplace_back(
          Json::array_t(rows.begin() + std::exchange(begin, end), rows.begin() + end));
    }
    rows = std::move(lists);
  }
  return rows;
}

void add_inputs(const data::Encoding& encoding, const data::Batch& batch, std::span<Json> objects) {
  for (std::size_t index = 0; index < encoding.fields.size(); ++index) {
    const data::Field& field = encoding.fields[index];
    if (field.is_target && !field.is_generated) continue;
    for (std::size_t example = 0; Json & values : nested_values(field, batch.fields[index])) {
      objects[example++]["inputs"][field.name] = std::move(values);
    }
  }
}

}  // namespace

AnswerWriter::AnswerWriter(const Model& model, AnswerStyle style) : model_(model), style_(style) {
  style_.has_scores = style.has_scores || model.decode.prints_scores;
}

std::string AnswerWriter::write(std::span<const data::Example> examples, const data::Batch& batch,
                                std::span<const Answer> answers) const {
  std::string text;
  if (!style_.is_json) {
    for (std::size_t at = 0; at < examples.size(); ++at) text += as_text(examples[at], answers[at]);
    return printable(text);  // A tagger's answer repeats its input.
  }
  std::vector<Json> objects;
  for (std::size_t at = 0; at < examples.size(); ++at) {
    objects.push_back(answer_of(examples[at], answers[at], model_));
  }
  if (style_.has_inputs) add_inputs(model_.encoding, batch, objects);
  for (std::size_t at = 0; at < examples.size(); ++at) {
    const bool is_between_sentences = examples[at].is_blank && !examples[at].lines.empty();
    if (is_between_sentences) continue;
    // Subwords may spell part of a character.
    text += objects[at].dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }
  return printable(text);
}

std::string AnswerWriter::reply(const std::string& text) const {
  return style_.is_json ? "" : printable(text) + "\n";
}

std::string AnswerWriter::as_text(const data::Example& example, const Answer& answer) const {
  const config::Network& network = *model_.network;
  if (network.step || network.queries) {
    return join(answer.front(), network.step || style_.has_scores ? kTabs : kWords) + "\n";
  }
  // Among the cells of the input's own line, the choices must stay one cell.
  const bool is_one_cell = answers_each_token(network) || !example.token_lines.empty();
  const Separators in_one_cell{':', "|", !model_.encoding.format->allows_spaces_in_tags()};
  std::vector<std::string> cells;
  for (const std::vector<Choice>& choices : answer) {
    cells.push_back(join(choices, is_one_cell ? in_one_cell : kTabs));
  }
  return model_.encoding.format->write(
      example, model_.encoding.fields[network.output().field].column, cells);
}

std::string AnswerWriter::join(std::span<const Choice> choices, Separators separators) const {
  std::vector<std::string> parts;
  for (const auto& [text, score] : choices) {
    std::string& part = parts.emplace_back();
    for (const char byte : as_cell(text)) {
      part += byte == ' ' && separators.spaces_separate ? "\\u0020" : std::string_view(&byte, 1);
    }
    if (style_.has_scores) part += fmt::format("{}{:.6f}", separators.before_score, score);
  }
  return fmt::format("{}", fmt::join(parts, separators.between));
}

}  // namespace troupe
