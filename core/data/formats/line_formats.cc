// The formats that hold a text and its labels on each line.

#include <algorithm>
#include <set>

#include "core/data/formats/records.h"

namespace troupe::data {
namespace {

constexpr int kLabel = 0;
constexpr int kText = 1;
constexpr std::string_view kLabelPrefix = "__label__";

bool is_fasttext_label(std::string_view word) { return word.starts_with(kLabelPrefix); }

std::vector<TableColumn> label_and_text(ColumnType labels) {
  return {{.name = "label", .type = labels, .is_target = true},
          {.name = "text", .type = ColumnType::kText}};
}

/// A tab amid the words of one line is only a blank, but on line after line it ends the labels.
class CutLabels {
 public:
  /// Of a line with some words, whose labels end at `labels_end`.
  void note(std::string_view line, const char* labels_end, LineReader& reader) {
    const std::size_t tab = line.find('\t');
    const Index suspect = std::exchange(suspect_, 0);
    if (tab == std::string::npos) return;
    if (suspect != 0) {
      reader.warn_at(suspect,
                     "the label is taken to end at the first space, not at the tab; in the "
                     "labelled_text format, `data.delimiter: tab` lets it hold spaces");
    }
    if (&line[tab] <= labels_end) return;
    // More words than a label has are the first of a pair of sentences.
    constexpr std::size_t kMostWordsCutOff = 2;
    words_.clear();
    split_words({labels_end, &line[tab]}, words_);
    if (!words_.empty() && words_.size() <= kMostWordsCutOff) suspect_ = reader.line_number();
  }

 private:
  Index suspect_ = 0;
  TokenViews words_;
};

class LabelledText final : public PlainFormat {
 public:
  LabelledText() : PlainFormat(label_and_text(ColumnType::kId)) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", ""}, {"text", "tokens"}};
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_plain(LineReader& reader,
                                                 std::optional<int> wanted) const override {
    if (wanted) {
      return rows_of_lines(reader, [](std::string_view line, Row& row) {
        row.columns[kLabel] = {kPlaceholder};
        split_words(line, row.columns[kText]);
        row.is_blank = row.columns[kText].empty();
      });
    }
    check_first_line(reader);
    return rows_of_lines(reader,
                         [&reader, cut = CutLabels()](std::string_view line, Row& row) mutable {
                           split_line(line, reader, cut, row);
                         });
  }

  static void split_line(std::string_view line, LineReader& reader, CutLabels& cut, Row& row) {
    const std::string_view whole = trimmed(line);
    row.is_blank = whole.empty();
    if (row.is_blank) return;
    const std::string_view label(whole.begin(), std::ranges::find_if(whole, is_space_or_tab));
    std::string_view text(label.end(), line.end());
    if (text.empty()) {
      reader.fail("expected a label, a space and the text, but the line is only '{}'", label);
    }
    cut.note(whole, label.end(), reader);
    // A spreadsheet that saves TSV escapes a text with quotes in it.
    if (label.data() == line.data() && (text.starts_with("\t\"") || text.starts_with("\t'"))) {
      text = without_quotes(text, reader.dialect().quoting, row);
    }
    row.columns[kLabel].push_back(label);
    TokenViews& words = row.columns[kText];
    split_words(text, words);
    if (!words.empty() && is_fasttext_label(words[0])) {
      reader.fail("the text starts with '{}'; for such labels, set data.format to fasttext",
                  words[0]);
    }
  }

  static void check_first_line(LineReader& reader) {
    constexpr std::size_t kLongestHeader = 1000;
    const std::string* line = reader.peek();
    if (line == nullptr) return;
    const Tokens words = split_words(std::string_view(*line).substr(0, kLongestHeader));
    if (words.empty()) return;
    const Index number = reader.number_of(line);
    const std::string extension = extension_of(reader.name());
    if (extension == ".csv" && words[0].find_first_of(",;") != std::string::npos) {
      reader.fail_at(number,
                     "a CSV file needs a header that names its columns, as in 'label,text', or a "
                     "list of them in data.columns");
    }
    if (reader.dialect().has_header == false) return;
    if (lowercase(words[0]) == "label") {
      reader.warn_at(number,
                     "this is read as an example; if it is a header, data.delimiter says what is "
                     "between its names");
    } else if (extension == ".tsv" && words.size() == 2 && !comes_again(reader, words[0])) {
      reader.warn_at(number,
                     format_message("'{}' is read as a label; if this is a header, name its "
                                    "columns in data.column_names",
                                    words[0]));
    }
  }

  static bool comes_again(LineReader& reader, const std::string& label) {
    constexpr std::size_t kLinesLookedAt = 200;
    for (std::size_t at = 1; at <= kLinesLookedAt && reader.peek(at) != nullptr; ++at) {
      if (reader.peek(at)->starts_with(label + '\t')) return true;
    }
    return false;
  }
};

/// Drops a row's repeated labels, and refuses one without any.
void make_labels_distinct(TokenViews& labels) {
  if (labels.empty()) throw InputError("there is no label");
  if (labels.size() == 1) return;
  std::set<std::string> seen;
  std::erase_if(labels,
                [&](std::string_view label) { return !seen.insert(composed(label)).second; });
}

class DistinctLabels final : public Rows {
 public:
  DistinctLabels(std::unique_ptr<Rows> rows, const LineReader& reader)
      : rows_(std::move(rows)), reader_(reader) {}

  bool next(Row& row) override {
    if (!rows_->next(row)) return false;
    if (!row.is_blank) reader_.blame([&] { make_labels_distinct(row.columns[kLabel]); });
    return true;
  }

  void finish(const Part& part) override { rows_->finish(part); }

 private:
  std::unique_ptr<Rows> rows_;
  const LineReader& reader_;
};

class FastText final : public PlainFormat {
 public:
  FastText() : PlainFormat(label_and_text(ColumnType::kList)) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", "labels"}, {"text", "tokens"}};
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_named(LineReader& reader,
                                                 std::optional<int> wanted) const override {
    std::unique_ptr<Rows> rows = PlainFormat::open_named(reader, wanted);
    if (!rows || wanted) return rows;
    return std::make_unique<DistinctLabels>(std::move(rows), reader);
  }

  void complete(Row& row, bool predicts) const override {
    if (!predicts) make_labels_distinct(row.columns[kLabel]);
  }

  [[nodiscard]] std::unique_ptr<Rows> open_plain(LineReader& reader,
                                                 std::optional<int> wanted) const override {
    std::unique_ptr<Rows> rows = rows_of_lines(
        reader, [&reader, wanted, cut = CutLabels()](std::string_view line, Row& row) mutable {
          TokenViews& words = row.columns[kText];
          split_words(line, words);
          row.is_blank = words.empty();
          std::ranges::copy_if(words, std::back_inserter(row.columns[kLabel]), is_fasttext_label);
          std::erase_if(words, is_fasttext_label);
          if (!wanted && !row.is_blank) {
            check_labels(trimmed(line), row.columns[kLabel], cut, reader);
          }
        });
    if (wanted) return rows;
    return std::make_unique<DistinctLabels>(std::move(rows), reader);
  }

  static void check_labels(std::string_view line, const TokenViews& labels, CutLabels& cut,
                           LineReader& reader) {
    if (labels.empty()) reader.fail("there is no label: no word starts with __label__");
    if (std::ranges::count(labels, kLabelPrefix) > 0) {
      reader.warn("a label is only __label__; its name must follow with no space");
    }
    cut.note(line, labels.back().end(), reader);
  }
};

}  // namespace

std::unique_ptr<Format> labelled_text_format() { return std::make_unique<LabelledText>(); }

std::unique_ptr<Format> fasttext_format() { return std::make_unique<FastText>(); }

}  // namespace troupe::data
