#include "core/model/spans.h"

#include <algorithm>

#include "core/data/io/words.h"
#include "core/metrics/chunks.h"
#include "core/model/answer_writer.h"

namespace troupe {
namespace {

const Head& checked_tagger(const Model& model) {
  const Head& head = model.network->output();
  const data::Field& words = tagged_field(model.encoding, head);
  if (head.answers_each_token() && head.form == Head::Form::kLabels && !words.is_target &&
      words.content != data::Content::kNumbers) {
    return head;
  }
  throw InputError("--spans is for a model whose last head gives each word a tag");
}

/// Counts code points, up to places that only move on.
class CodePointCounter {
 public:
  explicit CodePointCounter(const char* start) : place_(start) {}

  Index before(const char* place) {
    count_ += std::count_if(place_, place, [](char byte) { return (byte & 0xC0) != 0x80; });
    place_ = place;
    return count_;
  }

 private:
  const char* place_;
  Index count_ = 0;
};

}  // namespace

SpanTagger::SpanTagger(const Model& model)
    : encoding_(model.encoding),
      head_(checked_tagger(model)),
      column_(tagged_field(encoding_, head_).column),
      has_chunks_(are_chunk_tags(head_.labels(encoding_))) {}

data::TokenViews SpanTagger::words_of(std::string_view line) const {
  return data::find_words(line, [&](std::string_view word) {
    return std::ranges::any_of(encoding_.fields, [&](const data::Field& field) {
      return field.column == column_ && !field.characters && field.units == data::Units::kWords &&
             encoding_.vocabularies.at(field.vocabulary)
                 .find(data::composed(field.lowercase ? data::lowercase(word) : word));
    });
  });
}

data::Example SpanTagger::example_of(std::string_view line) const {
  const std::vector<data::Column> columns = encoding_.format->columns();
  const data::TokenViews words = words_of(line);
  data::Example example{.lines = {std::string(line)}};
  for (const data::Column& column : columns) {
    const bool is_by_word = column.level == columns[column_].level;
    example.columns.emplace_back(is_by_word ? words.size() : column.width,
                                 column.is_absent ? "_" : data::kPlaceholder);
  }
  const bool is_verbatim =
      std::ranges::count(encoding_.format->dialect().verbatim_columns, column_) > 0;
  std::ranges::transform(words, example.columns[column_].begin(), [&](std::string_view word) {
    return is_verbatim ? std::string(word) : data::composed(word);
  });
  return example;
}

std::string SpanTagger::write(const data::Example& example, const Answer& tags) const {
  const std::string& line = example.lines.front();
  const data::TokenViews words = words_of(line);
  std::vector<std::string_view> best;
  std::vector<Chunk> chunks;
  for (const std::vector<Choice>& choices : tags) {
    best.emplace_back(choices.empty() ? "O" : std::string_view(choices.front().text));
    if (best.back() != "O") chunks.push_back({best.size() - 1, best.size(), best.back()});
  }
  if (has_chunks_) chunks = find_chunks(best);

  Json spans = Json::array();
  CodePointCounter counter(line.data());
  for (const auto& [begin, end, type] : chunks) {
    const std::string_view text(words[begin].begin(), words[end - 1].end());
    double score = 1;
    for (std::size_t at = begin; at < end; ++at) score = std::min(score, tags[at].front().score);
    spans.push_back({{"start", counter.before(&text.front())},
                     {"end", counter.before(&text.back() + 1)},
                     {"text", text},
                     {"label", type},
                     {"score", rounded_score(score)}});
  }
  return json_line({{"spans", std::move(spans)}});
}

data::Warnings SpanTagger::warnings() const {
  const std::vector<data::Column> columns = encoding_.format->columns();
  data::Warnings all;
  for (const data::Field& field : encoding_.fields) {
    if (field.is_target || field.column == column_ || columns[field.column].is_absent) continue;
    all.push_back(format_message(
        "the model also reads '{}', which raw lines lack, so its tags may be much worse",
        field.name));
  }
  return all;
}

}  // namespace troupe
