#include "core/data/formats/records.h"

#include "core/base/suggest.h"
#include "core/data/io/csv_splitter.h"
#include "core/data/io/guesses.h"

namespace troupe::data {

bool Records::reads(int column) const {
  return !wanted || columns[column].is_prompt || (column != wanted && !columns[column].is_target);
}

std::vector<Heading> Records::headings() const {
  std::vector<Heading> all;
  for (int column = 0; column < std::ssize(columns); ++column) {
    all.push_back({columns[column].heading(), reads(column)});
  }
  return all;
}

void Records::complete(std::span<TokenViews> row) const {
  const auto leader_of = [&](int column) { return columns[column].aligned_with.value_or(column); };
  for (int column = 0; column < std::ssize(columns); ++column) {
    TokenViews& tokens = row[column];
    if (!columns[column].is_sequence()) {
      if (!reads(column)) tokens = {kPlaceholder};
      // An empty number is left to its field, which may have the option `missing`.
      const bool is_number = columns[column].type == ColumnType::kNumber;
      if (columns[column].is_target && !is_number && tokens.front().empty()) {
        throw InputError("'{}' is a target, but has no value", columns[column].heading());
      }
      continue;
    }
    int first = 0;  // Of those that are aligned with this one, and read.
    while (first < std::ssize(columns) &&
           !(reads(first) && leader_of(first) == leader_of(column))) {
      ++first;
    }
    if (first == std::ssize(columns)) continue;
    const std::size_t length = row[first].size();
    if (!reads(column)) tokens.resize(length, kPlaceholder);
    if (tokens.size() == length) continue;
    throw InputError("'{}' has {} entries, but '{}' has {}", columns[column].heading(),
                     tokens.size(), columns[first].heading(), length);
  }
}

std::string Records::hint(const TableColumn& column, const Tokens& names) {
  return fmt::format("{} (data.column_names.{} gives it another name)",
                     suggest(column.heading(), names), column.name);
}

void append_tokens(std::string_view cell, ColumnType type, TokenViews& tokens) {
  if (type == ColumnType::kList) return split_list(cell, tokens);
  if (type == ColumnType::kText) return split_words(cell, tokens);
  tokens.push_back(type == ColumnType::kId ? plain_integer(trimmed(cell)) : trimmed(cell));
}

void LabelSpellings::note(std::string_view spelling, std::string_view label, LineReader& reader) {
  constexpr std::size_t kMostLabels = 100000;
  if (has_warned_ || label.empty() || label.back() < '0' || label.back() > '9') return;
  const auto first = first_spellings_.find(label);
  if (first == first_spellings_.end()) {
    if (first_spellings_.size() < kMostLabels) first_spellings_.emplace(label, spelling);
  } else if (first->second != spelling) {
    has_warned_ = true;
    reader.warn(format_message(
        "the labels '{}' and '{}' are read as one number; if they are two classes, put a letter "
        "before each",
        first->second, spelling));
  }
}

std::string_view without_quotes(std::string_view cell, Quoting quoting, Row& row) {
  const std::optional<std::string> inside =
      quoting == Quoting::kGuessed ? guess_unquoted(cell) : unquoted(cell, quoting);
  return inside ? row.keep(*inside) : cell;
}

}  // namespace troupe::data
