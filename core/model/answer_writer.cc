#include "core/model/answer_writer.h"

#include <fmt/ranges.h>

#include <array>
#include <ranges>

#include "core/base/parse.h"
#include "core/base/raw_key.h"

namespace troupe {
namespace {

Json answer_of(const data::Example& example, const Head& head, const Answer& answer,
               const data::Encoding& encoding) {
  Json texts = Json::array();
  Json scores = Json::array();
  for (const std::vector<Choice>& choices : answer) {
    texts.push_back(Json::array());
    scores.push_back(Json::array());
    for (const auto& [text, score] : choices) {
      texts.back().push_back(text);
      scores.back().push_back(rounded_score(score));
    }
  }
  Json object;
  if (head.answers_each_token()) {
    object["tokens"] = tagged_words(example, encoding, head);
  } else {
    texts = Json(texts.front());
    scores = Json(scores.front());
  }
  constexpr std::array kNames{"labels", "values", "items", "outputs"};  // By Head::Form.
  const bool is_numbers = head.form == Head::Form::kNumbers;
  object[kNames.at(static_cast<int>(head.form))] = is_numbers ? scores : texts;
  if (!is_numbers) object["scores"] = scores;
  return object;
}

/// For each example, its row or lists of its rows, as deep as the layout is ragged.
std::vector<Json> nest(std::vector<Json> rows, const Layout& layout) {
  for (const Layout* level = &layout; level->parent(); level = level->parent().get()) {
    std::vector<Json> lists;
    for (Index begin = 0; const Index end : level->offsets().subspan(1)) {
      lists.emplace_back(
          Json::array_t(rows.begin() + std::exchange(begin, end), rows.begin() + end));
    }
    rows = std::move(lists);
  }
  return rows;
}

std::string lines_of(std::span<const data::Example> examples, std::span<const Json> values) {
  std::string text;
  for (std::size_t at = 0; at < examples.size(); ++at) {
    if (!examples[at].is_between_sentences()) text += json_line(values[at]);
  }
  return text;
}

std::vector<Json> nested_values(const data::Field& field, const data::FieldBatch& batch) {
  std::vector<Json> rows;
  if (field.width > 1) {
    for (auto row = batch.numbers.begin(); row != batch.numbers.end(); row += field.width) {
      rows.emplace_back(Json::array_t(row, row + field.width));
    }
  } else if (field.content == data::Content::kNumbers) {
    rows.assign(batch.numbers.begin(), batch.numbers.end());
  } else if (field.is_raw()) {
    for (const RawKey key : batch.keys) rows.emplace_back(token_of(key));
  } else {
    const std::vector<Index>& ids = field.is_generated ? batch.previous : batch.ids;
    rows.assign(ids.begin(), ids.end());
  }
  return nest(std::move(rows), *batch.layout);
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

double rounded_score(double score) {
  return parse<double>(fmt::format("{:.7g}", score)).value_or(score);
}

std::string json_line(const Json& value) {
  // Subwords may spell part of a character.
  return printable(value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

AnswerWriter::AnswerWriter(const Model& model, const AnswerStyle& style)
    : model_(model), style_(style) {
  style_.has_scores = style.has_scores || model.decode.prints_scores;
  style_.is_json = style.is_json || style.has_spans || !style.layer.empty();
}

std::string AnswerWriter::write(std::span<const data::Example> examples, const data::Batch& batch,
                                std::span<const HeadAnswers> answers) const {
  std::string text;
  if (!style_.is_json) {
    for (std::size_t at = 0; at < examples.size(); ++at) text += as_text(examples[at], answers, at);
    return printable(text);  // A tagger's answer repeats its input.
  }
  std::vector<Json> objects;
  for (std::size_t at = 0; at < examples.size(); ++at) {
    Json heads;
    for (const auto& [head, by_example] : answers) {
      heads[head->name] = answer_of(examples[at], *head, by_example[at], model_.encoding);
    }
    objects.push_back(heads.back());
    if (model_.encoding.format->gathers_users()) {
      objects.back()["user"] = examples[at].columns[0][0];
    }
    if (answers.size() > 1) objects.back()["heads"] = std::move(heads);
  }
  if (style_.has_inputs) add_inputs(model_.encoding, batch, objects);
  return lines_of(examples, objects);
}

std::string AnswerWriter::write(std::span<const data::Example> examples, const HeadRun& run,
                                Value value) {
  const Type type = value.type();
  std::vector<double> numbers = run.read(value);
  for (double& number : numbers) {
    // The fewest digits that read back as the same float32.
    if (type.dtype != DType::kFloat32) break;
    number = parse<double>(fmt::format("{}", static_cast<float>(number))).value_or(number);
  }
  std::vector<Json> rows;
  for (auto row = numbers.begin(); row != numbers.end(); row += type.width) {
    rows.emplace_back(Json::array_t(row, row + type.width));
  }
  return lines_of(examples, nest(std::move(rows), *run.executor.layout(type.layout)));
}

std::string AnswerWriter::error(const std::string& message) const {
  if (style_.is_json) return json_line({{"error", message}});
  return printable(fmt::format("error: {}\n{}", as_cell(message),
                               model_.encoding.format->has_sentences() ? "\n" : ""));
}

std::string AnswerWriter::reply(const std::string& text) const {
  if (style_.is_json) return "";
  const auto heads = model_.network->answering_heads();
  if (text.empty() || !model_.decode.prints_all_heads || heads.size() == 1) {
    return printable(text) + "\n";
  }
  std::vector<std::string> names;
  for (const auto& head : heads) names.push_back(as_cell(head->name));
  return printable(fmt::format("{}\n", fmt::join(names, "\t")));
}

std::string AnswerWriter::as_text(const data::Example& example,
                                  std::span<const HeadAnswers> answers, std::size_t at) const {
  if (!model_.decode.prints_all_heads) answers = answers.last(1);
  const auto text_of = [&](const data::Example& to, const HeadAnswers& one) {
    std::string text = as_text(to, *one.head, one.by_example[at], answers.size() > 1);
    text.pop_back();
    return text;
  };
  if (!example.lines.empty()) {
    // Each head fills in its column. The input may lack the output's, so that comes first.
    data::Example filled = example;
    for (const HeadAnswers& one : answers | std::views::reverse) {
      filled.lines = data::split_at(text_of(filled, one), '\n');
    }
    return fmt::format("{}\n", fmt::join(filled.lines, "\n"));
  }
  std::vector<std::string> cells;
  if (model_.encoding.format->gathers_users()) cells.push_back(as_cell(example.columns[0][0]));
  for (const HeadAnswers& one : answers) cells.push_back(text_of(example, one));
  return fmt::format("{}\n", fmt::join(cells, "\t"));
}

std::string AnswerWriter::as_text(const data::Example& example, const Head& head,
                                  const Answer& answer, bool is_one_cell) const {
  if (head.step || head.queries) {
    return join(head, answer.front(), head.step || style_.has_scores ? kTabs : kWords) + "\n";
  }
  const data::Format& format = *model_.encoding.format;
  // Among words, or beside the answers of other heads, the choices must stay one cell.
  const bool is_among_words = head.answers_each_token() || !example.token_lines.empty();
  const Separators in_one_cell{':', "|", is_among_words && !format.allows_spaces_in_tags()};
  std::vector<std::string> cells;
  for (const std::vector<Choice>& choices : answer) {
    cells.push_back(join(head, choices, is_one_cell || is_among_words ? in_one_cell : kTabs));
    // A token that no label applies to must keep its place among the others.
    if (is_among_words && choices.empty()) cells.back() += '_';
  }
  return format.write(example, model_.encoding.fields[head.field].column, cells);
}

std::string AnswerWriter::join(const Head& head, std::span<const Choice> choices,
                               Separators separators) const {
  const bool has_scores = style_.has_scores && head.form != Head::Form::kNumbers;
  std::vector<std::string> parts;
  for (const auto& [text, score] : choices) {
    std::string& part = parts.emplace_back();
    for (const char byte : as_cell(text)) {
      part += byte == ' ' && separators.spaces_separate ? "\\u0020" : std::string_view(&byte, 1);
    }
    if (has_scores) part += fmt::format("{}{:.6f}", separators.before_score, score);
  }
  return fmt::format("{}", fmt::join(parts, separators.between));
}

}  // namespace troupe
