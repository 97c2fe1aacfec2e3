// The formats that hold a text and its labels on each line.

#include <algorithm>
#include <set>

#include "core/data/formats/delimited_row.h"
#include "core/data/formats/format.h"

namespace troupe::data {
namespace {

constexpr int kLabel = 0;
constexpr int kText = 1;

bool is_fasttext_label(const std::string& word) { return word.starts_with("__label__"); }

class LineFormat : public PlainFormat {
 public:
  explicit LineFormat(ColumnType labels)
      : PlainFormat({{.name = "label", .type = labels, .is_target = true},
                     {.name = "text", .type = ColumnType::kText}}) {}

 private:
  [[nodiscard]] Cursor open_plain(LineReader& reader, std::optional<int> wanted) const final {
    return [this, &reader, wanted]() -> std::optional<Example> {
      std::string line;
      if (!reader.next(line)) return std::nullopt;
      Example example{.columns = {{}, split_words(line)}};
      example.is_blank = example.columns[kText].empty();
      if (!example.is_blank || wanted) take_labels(reader, line, /*required=*/!wanted, example);
      return example;
    };
  }

  /// Moves the labels from the text column to their own.
  virtual void take_labels(LineReader& reader, std::string_view line, bool required,
                           Example& example) const = 0;
};

class LabelledText final : public LineFormat {
 public:
  LabelledText() : LineFormat(ColumnType::kId) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", ""}, {"text", "tokens"}};
  }

 private:
  void take_labels(LineReader& reader, std::string_view line, bool required,
                   Example& example) const override {
    if (!required) {
      example.columns[kLabel] = {kPlaceholder};
      return;
    }
    Tokens& words = example.columns[kText];
    if (reader.line_number() == 1) check_first_line(reader, words);
    if (words.size() == 1 && line.ends_with(words[0])) {
      reader.fail("expected a label, a space and the text, but the line is only '{}'", words[0]);
    }
    if (words.size() > 1 && is_fasttext_label(words[1])) {
      reader.fail("the text starts with '{}'; for such labels, set data.format to fasttext",
                  words[1]);
    }
    check_label_is_whole(reader, line);
    example.columns[kLabel] = {std::move(words.front())};
    words.erase(words.begin());
    // A spreadsheet that saves TSV escapes a text with quotes in it.
    if (const std::size_t tab = line.find('\t');
        tab == example.columns[kLabel][0].size() && line.substr(tab + 1).starts_with('"')) {
      words = split_words(unescaped(line.substr(tab + 1)));
    }
  }

  /// A tab amid the words of one line is only a blank, but on line after line it ends the labels.
  static void check_label_is_whole(LineReader& reader, std::string_view line) {
    const std::string_view text = trimmed(line);
    const std::size_t tab = text.find('\t');
    if (tab == std::string::npos) return;
    // More words than a label has are the first of a pair of sentences.
    constexpr std::size_t kMostWordsInLabel = 3;
    const std::size_t words = split_words(text.substr(0, tab)).size();
    if (words < 2 || words > kMostWordsInLabel) return;
    const std::string* next = reader.peek();
    if (next != nullptr && trimmed(*next).empty()) next = reader.peek(1);
    if (next == nullptr || trimmed(*next).find('\t') == std::string::npos) return;
    reader.warn_at(reader.line_number(),
                   "the label is taken to end at the first space, not at the tab; under a header "
                   "of 'label' and 'text', it may hold spaces");
  }

  static void check_first_line(LineReader& reader, const Tokens& words) {
    if (extension_of(reader.name()) == ".csv" &&
        words[0].find_first_of(",;") != std::string::npos) {
      reader.fail("a CSV file needs a header that names its columns, as in 'label,text'");
    }
    if (lowercase(words[0]) == "label") {
      reader.warn_at(1,
                     "this is read as an example; a header has tabs or commas between its names");
    } else if (extension_of(reader.name()) == ".tsv" && words.size() == 2 &&
               !comes_again(reader, words[0])) {
      reader.warn_at(
          1,
          format_message(
              "'{}' is read as a label; if this is a header, name its columns in data.column_names",
              words[0]));
    }
  }

  static bool comes_again(LineReader& reader, const std::string& label) {
    constexpr std::size_t kLinesLookedAt = 200;
    for (std::size_t at = 0; at < kLinesLookedAt && reader.peek(at) != nullptr; ++at) {
      if (reader.peek(at)->starts_with(label + '\t')) return true;
    }
    return false;
  }
};

class FastText final : public LineFormat {
 public:
  FastText() : LineFormat(ColumnType::kList) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", "labels"}, {"text", "tokens"}};
  }

 private:
  [[nodiscard]] std::optional<Cursor> open_named(LineReader& reader,
                                                 std::optional<int> wanted) const override {
    std::optional<Cursor> named = PlainFormat::open_named(reader, wanted);
    if (!named || wanted) return named;
    return [next = std::move(*named), &reader] {
      std::optional<Example> example = next();
      if (example && !example->is_blank) {
        drop_repeats(example->columns[kLabel]);
        if (example->columns[kLabel].empty()) reader.fail("there is no label");
      }
      return example;
    };
  }

  void take_labels(LineReader& reader, std::string_view /*line*/, bool required,
                   Example& example) const override {
    Tokens& words = example.columns[kText];
    Tokens& labels = example.columns[kLabel];
    std::ranges::copy_if(words, std::back_inserter(labels), is_fasttext_label);
    drop_repeats(labels);
    std::erase_if(words, is_fasttext_label);
    if (required && labels.empty()) reader.fail("there is no label: no word starts with __label__");
  }

  static void drop_repeats(Tokens& labels) {
    std::set<std::string> seen;
    std::erase_if(labels, [&](const std::string& label) { return !seen.insert(label).second; });
  }
};

}  // namespace

std::unique_ptr<Format> labelled_text_format() { return std::make_unique<LabelledText>(); }

std::unique_ptr<Format> fasttext_format() { return std::make_unique<FastText>(); }

}  // namespace troupe::data
