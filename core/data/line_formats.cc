// The formats that hold a text and its labels on each line.

#include <algorithm>

#include "core/data/format.h"

namespace troupe::data {
namespace {

constexpr int kLabel = 0;
constexpr int kText = 1;

bool is_fasttext_label(const std::string& word) { return word.starts_with("__label__"); }

class LineFormat : public HeaderlessFormat {
 public:
  std::optional<Example> read(LineReader& reader, std::optional<int> wanted) const final {
    std::string line;
    if (!reader.next(line)) return std::nullopt;
    Example example{.columns = {{}, split_words(line)}};
    example.is_blank = example.columns[kText].empty();
    if (!example.is_blank || wanted) take_labels(reader, line, /*required=*/!wanted, example);
    return example;
  }

 private:
  /// Moves the labels from the text column to their own.
  virtual void take_labels(const LineReader& reader, std::string_view line, bool required,
                           Example& example) const = 0;
};

class LabelledText final : public LineFormat {
 public:
  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", ""}, {"text", "tokens"}};
  }

 private:
  void take_labels(const LineReader& reader, std::string_view line, bool required,
                   Example& example) const override {
    if (!required) {
      example.columns[kLabel] = {"_"};
      return;
    }
    Tokens& words = example.columns[kText];
    if (words.size() == 1 && line.ends_with(words[0])) {
      reader.fail("expected a label, a space and the text, but the line is only '{}'", words[0]);
    }
    if (words.size() > 1 && is_fasttext_label(words[1])) {
      reader.fail("the text starts with '{}'; for such labels, set data.format to fasttext",
                  words[1]);
    }
    example.columns[kLabel] = {std::move(words.front())};
    words.erase(words.begin());
  }
};

class FastText final : public LineFormat {
 public:
  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"label", "labels"}, {"text", "tokens"}};
  }

 private:
  void take_labels(const LineReader& reader, std::string_view /*line*/, bool required,
                   Example& example) const override {
    Tokens& words = example.columns[kText];
    Tokens& labels = example.columns[kLabel];
    for (const std::string& word : words) {
      if (is_fasttext_label(word) && std::ranges::find(labels, word) == labels.end()) {
        labels.push_back(word);
      }
    }
    std::erase_if(words, is_fasttext_label);
    if (required && labels.empty()) reader.fail("there is no label: no word starts with __label__");
  }
};

}  // namespace

std::unique_ptr<Format> labelled_text_format() { return std::make_unique<LabelledText>(); }

std::unique_ptr<Format> fasttext_format() { return std::make_unique<FastText>(); }

}  // namespace troupe::data
