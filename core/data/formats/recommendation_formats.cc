// Users' histories, and libsvm's sparse rows.

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "core/base/parse.h"
#include "core/data/formats/records.h"
#include "core/data/formats/special_tokens.h"

namespace troupe::data {
namespace {

constexpr int kUser = 0;
constexpr int kItems = 1;

/// The plain layout takes any separators and a header, and there a row has any number of cells.
class PlainHistories final : public LineRows {
 public:
  PlainHistories(LineReader& lines, bool predicts) : LineRows(lines), predicts_(predicts) {
    const std::string* first = lines.peek();
    if (first == nullptr || lines.dialect().has_header == false) return;
    constexpr std::size_t kLongestHeader = 1 << 16;
    const std::string start = first->substr(0, kLongestHeader);
    TokenViews names;
    split_list(start, names);
    if (!lines.dialect().has_header && !is_header(names)) return;
    std::string_view line;
    take_line(line);
    if (names.size() > 1) reply_with(std::string(names[1]));
    if (names.size() <= 2) return;
    lines.warn(format_message(
        "all that follows the user is read as items, also '{}'; data.columns can name the cells",
        names[2]));
  }

 private:
  static bool is_header(const TokenViews& words) {
    const std::set<std::string_view> names{"user", "userid", "user_id", "session", "session_id"};
    const auto has_digit = [](std::string_view word) {
      return word.find_first_of("0123456789") != std::string::npos;
    };
    return words.size() > 1 && names.contains(lowercase(words[0])) &&
           std::ranges::none_of(words, has_digit);
  }

  void parse(std::string_view line, Row& row) override {
    TokenViews& items = row.columns[kItems];
    split_list(row.keep(line), items);
    row.is_blank = items.empty();
    if (!predicts_ && items.size() == 1) {
      reader().fail("expected a user and their items, but the line is only '{}'", items.front());
    }
    row.columns[kUser].push_back(items.empty() ? "" : items.front());
    if (!items.empty()) items.erase(items.begin());
  }

  bool predicts_;
};

void complete_history(Row& row, bool predicts) {
  TokenViews& items = row.columns[kItems];
  // The last item is the one that is ranked, so the unknown next one needs a place.
  if (predicts) items.push_back(kUnknownToken);
  if (items.empty() && !row.is_blank) throw InputError("the user has no items");
}

/// What holds for histories in any layout.
class CheckedHistories final : public Rows {
 public:
  CheckedHistories(std::unique_ptr<Rows> rows, const LineReader& reader, bool predicts)
      : rows_(std::move(rows)), reader_(reader), predicts_(predicts) {}

  bool next(Row& row) override {
    constexpr std::size_t kMostLines = 100000;
    if (!rows_->next(row)) return false;
    reader_.blame([&] { complete_history(row, predicts_); });
    if (predicts_ || row.is_blank) return true;
    if (lines_ < kMostLines) {
      ++lines_;
      ++lines_by_length_[row.columns[kItems].size()];
      users_.insert(std::hash<std::string_view>()(row.columns[kUser].front()));
    }
    return true;
  }

  // A log with a row for each event would pass for histories, with its ratings and times as items.
  // Its users repeat, and its rows are short and alike but for a few that lack a cell.
  void finish(const Part& part) override {
    constexpr std::size_t kFewestLines = 50;
    constexpr std::size_t kMostCells = 4;
    rows_->finish(part);
    const Dialect& dialect = reader_.dialect();
    if (lines_ < kFewestLines || lines_ < 2 * users_.size() || dialect.is_plain || part.begin > 0) {
      return;
    }
    for (const auto& [length, lines] : lines_by_length_) {
      const bool is_alike = lines == lines_ || (!dialect.as_released && 10 * lines >= 9 * lines_);
      if (length > kMostCells || !is_alike) continue;
      throw InputError(
          "{}: this looks like a row for each event, which `data.format: events` reads; if each "
          "line does hold a history, set data.plain",
          reader_.name());
    }
  }

 private:
  std::unique_ptr<Rows> rows_;
  const LineReader& reader_;
  bool predicts_;
  std::size_t lines_ = 0;
  std::map<std::size_t, std::size_t> lines_by_length_;
  std::unordered_set<std::size_t> users_;  ///< Their hashes.
};

class Histories final : public Format {
 public:
  Histories()
      : Format(
            {{.name = "user"}, {.name = "items", .type = ColumnType::kList, .is_prompt = true}}) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"user", ""}, {"items", "items"}};
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const override {
    const Records records{named_columns(), wanted};
    std::unique_ptr<Rows> rows;
    if (is_json_lines(records, reader)) {
      rows = open_json_lines(records, reader);
    } else if (!dialect().delimiter.empty() || !dialect().columns.empty()) {
      rows = open_if_table(records, reader);
    } else {
      rows = std::make_unique<PlainHistories>(reader, wanted.has_value());
    }
    return std::make_unique<CheckedHistories>(std::move(rows), reader, wanted.has_value());
  }

  void complete(Row& row, bool predicts) const override { complete_history(row, predicts); }
};

class LibsvmRows final : public LineRows {
 public:
  LibsvmRows(LineReader& lines, bool predicts) : LineRows(lines), predicts_(predicts) {}

 private:
  void parse(std::string_view line, Row& row) override {
    words_.clear();
    split_words(row.keep(line.substr(0, line.find('#'))), words_);
    row.is_blank = words_.empty();
    const bool has_label = !row.is_blank && words_.front().find(':') == std::string::npos;
    row.columns[0].push_back(predicts_ || row.is_blank ? kPlaceholder : label_of(words_.front()));
    TokenViews& features = row.columns[1];
    for (const std::string_view word : std::span(words_).subspan(has_label ? 1 : 0)) {
      const std::size_t colon = word.rfind(':');
      if (colon == std::string::npos || colon == 0 ||
          !troupe::parse<double>(word.substr(colon + 1))) {
        reader().fail("expected FEATURE:NUMBER, got '{}'", word);
      }
      if (word.starts_with("qid:")) continue;
      features.push_back(word.substr(0, colon));
      row.columns[2].push_back(word.substr(colon + 1));
    }
    check_distinct(features);
  }

  std::string_view label_of(std::string_view word) {
    if (word.find(':') != std::string::npos) {
      reader().fail("expected a label before the first feature, '{}'", word);
    }
    if (word.find(',') != std::string::npos) {
      reader().fail("a row has one label, but this one has '{}'", word);
    }
    spellings_.note(word, plain_integer(word), reader());
    return plain_integer(word);
  }

  void check_distinct(const TokenViews& features) {
    // Numbered features come in this order as a rule, and then need no sorting.
    const auto is_less = [](std::string_view one, std::string_view other) {
      return std::pair(one.size(), one) < std::pair(other.size(), other);
    };
    words_ = features;
    if (!std::ranges::is_sorted(words_, is_less)) std::ranges::sort(words_, is_less);
    if (const auto twice = std::ranges::adjacent_find(words_); twice != words_.end()) {
      reader().fail("the feature {} is given twice", *twice);
    }
  }

  bool predicts_;
  TokenViews words_;
  LabelSpellings spellings_;
};

class Libsvm final : public Format {
 public:
  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", ""}, {"features", "features"}, {"values", "features"}};
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const override {
    return std::make_unique<LibsvmRows>(reader, wanted.has_value());
  }
};

}  // namespace

std::unique_ptr<Format> histories_format() { return std::make_unique<Histories>(); }

std::unique_ptr<Format> libsvm_format() { return std::make_unique<Libsvm>(); }

}  // namespace troupe::data
