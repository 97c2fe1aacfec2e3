// Users' histories, and libsvm's sparse rows.

#include <algorithm>
#include <set>

#include "core/base/parse.h"
#include "core/data/formats/records.h"
#include "core/data/formats/special_tokens.h"

namespace troupe::data {
namespace {

class Histories final : public PlainFormat {
 public:
  Histories()
      : PlainFormat(
            {{.name = "user"}, {.name = "items", .type = ColumnType::kList, .is_prompt = true}}) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"user", ""}, {"items", "items"}};
  }

  // A log with a row for each event would pass for histories, with its ratings and times as items.
  Warnings read_files(std::span<const Path> files, const Visitor& visit) const override {
    constexpr std::size_t kFewestLines = 50;
    constexpr std::size_t kMostLines = 100000;
    constexpr std::size_t kMostCells = 4;
    std::set<std::size_t> lengths;
    std::set<std::string> users;
    std::size_t lines = 0;
    Warnings warnings = Format::read_files(files, [&](const Example& example) {
      if (!example.is_blank && lengths.size() < 2 && lines < kMostLines) {
        lengths.insert(example.columns[1].size());
        users.insert(example.columns[0].front());
        ++lines;
      }
      visit(example);
    });
    if (lengths.size() == 1 && *lengths.begin() <= kMostCells && lines >= kFewestLines &&
        lines >= 2 * users.size()) {
      throw InputError(
          "{}: this looks like a row for each event; put all of a user's items on one line, oldest "
          "first",
          files.front().string());
    }
    return warnings;
  }

 private:
  static bool is_header(const Tokens& words) {
    const std::set<std::string_view> names{"user", "userid", "user_id", "session", "session_id"};
    const auto has_digit = [](const std::string& word) {
      return word.find_first_of("0123456789") != std::string::npos;
    };
    return words.size() > 1 && names.contains(lowercase(words[0])) &&
           std::ranges::none_of(words, has_digit);
  }

  // The plain layout takes any separators and a header, and there a row has any number of cells.
  [[nodiscard]] std::optional<Cursor> open_named(LineReader& reader,
                                                 std::optional<int> wanted) const override {
    const Records records{named_columns(), wanted};
    if (!is_json_lines(records, reader)) return std::nullopt;
    return [next = open_json_lines(records, reader), &reader, wanted] {
      std::optional<Example> example = next();
      if (!example || example->is_blank) return example;
      if (!wanted && example->columns[1].empty()) reader.fail("the user has no items");
      if (wanted) add_place_for_next(example->columns[1]);
      return example;
    };
  }

  [[nodiscard]] Cursor open_plain(LineReader& reader, std::optional<int> wanted) const override {
    return [&reader, wanted] { return read(reader, wanted); };
  }

  /// The last item is the one that is ranked, so the unknown next one needs a place.
  static void add_place_for_next(Tokens& items) { items.emplace_back(kUnknownToken); }

  static std::optional<Example> read(LineReader& reader, std::optional<int> wanted) {
    std::string line;
    if (!reader.next(line)) return std::nullopt;
    Tokens items = split_list(line);
    if (reader.line_number() == 1 && is_header(items)) {
      if (items.size() > 2) {
        reader.warn_at(
            1, format_message("all that follows the user is read as items, also '{}'", items[2]));
      }
      return Example{.is_blank = true, .reply = items[1]};
    }
    Example example{.columns = {{items.empty() ? "" : items.front()}}, .is_blank = items.empty()};
    if (!wanted && items.size() == 1) {
      reader.fail("expected a user and their items, but the line is only '{}'", items.front());
    }
    if (!items.empty()) items.erase(items.begin());
    if (wanted) add_place_for_next(items);
    example.columns.push_back(std::move(items));
    return example;
  }
};

class Libsvm final : public Format {
 public:
  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", ""}, {"features", "features"}, {"values", "features"}};
  }

  [[nodiscard]] Cursor open(LineReader& reader, std::optional<int> wanted) const override {
    return [&reader, wanted] { return read(reader, wanted); };
  }

 private:
  static std::optional<Example> read(LineReader& reader, std::optional<int> wanted) {
    std::string line;
    if (!reader.next(line)) return std::nullopt;
    const Tokens words = split_words(line.substr(0, line.find('#')));
    const bool has_label = !words.empty() && words.front().find(':') == std::string::npos;
    if (!wanted && !words.empty() && !has_label) {
      reader.fail("expected a label before the first feature, '{}'", words.front());
    }
    if (!wanted && has_label && words.front().find(',') != std::string::npos) {
      reader.fail("a row has one label, but this one has '{}'", words.front());
    }
    Tokens features;
    Tokens values;
    for (const std::string& word : std::span(words).subspan(has_label ? 1 : 0)) {
      const std::size_t colon = word.rfind(':');
      if (colon == std::string::npos || colon == 0 || !parse<double>(word.substr(colon + 1))) {
        reader.fail("expected FEATURE:NUMBER, got '{}'", word);
      }
      if (word.starts_with("qid:")) continue;
      features.push_back(word.substr(0, colon));
      values.push_back(word.substr(colon + 1));
    }
    check_distinct(reader, features);
    return Example{.columns = {{wanted || !has_label ? kPlaceholder : plain_integer(words.front())},
                               std::move(features),
                               std::move(values)},
                   .is_blank = words.empty()};
  }

  static void check_distinct(const LineReader& reader, const Tokens& features) {
    std::vector<std::string_view> sorted(features.begin(), features.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      reader.fail("the feature {} is given twice", *twice);
    }
  }
};

}  // namespace

std::unique_ptr<Format> histories_format() { return std::make_unique<Histories>(); }

std::unique_ptr<Format> libsvm_format() { return std::make_unique<Libsvm>(); }

}  // namespace troupe::data
