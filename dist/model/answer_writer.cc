#include "dist/model/answer_writer.h"

#include <fmt/ranges.h>

#include "core/base/parse.h"
#include "core/base/raw_key.h"
#include "dist/report/json.h"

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
    return text;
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
  return text;
}

std::string AnswerWriter::reply(const std::string& text) const {
  return style_.is_json ? "" : text + "\n";
}

std::string AnswerWriter::as_text(const data::Example& example, const Answer& answer) const {
  const config::Network& network = *model_.network;
  if (network.step || network.queries) {
    return join(answer.front(), "\t", network.step || style_.has_scores ? "\t" : " ") + "\n";
  }
  // Among the cells of the input's own line, the choices must stay one cell.
  const bool is_one_cell = answers_each_token(network) || !example.token_lines.empty();
  std::vector<std::string> cells;
  for (const std::vector<Choice>& choices : answer) {
    cells.push_back(is_one_cell ? join(choices, ":", "|") : join(choices, "\t", "\t"));
  }
  return model_.encoding.format->write(
      example, model_.encoding.fields[network.output().field].column, cells);
}

std::string AnswerWriter::join(std::span<const Choice> choices, std::string_view before_score,
                               std::string_view between) const {
  std::vector<std::string> parts;
  for (const auto& [text, score] : choices) {
    parts.push_back(style_.has_scores ? fmt::format("{}{}{:.6f}", text, before_score, score)
                                      : text);
  }
  return fmt::format("{}", fmt::join(parts, between));
}

}  // namespace troupe
