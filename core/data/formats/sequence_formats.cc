// The formats of models that generate sequences.

#include <algorithm>

#include "core/base/parse.h"
#include "core/data/formats/delimited_row.h"
#include "core/data/formats/format.h"

namespace troupe::data {
namespace {

Example example_of(std::vector<Tokens> columns) {
  const bool is_blank = std::ranges::all_of(columns, &Tokens::empty);
  return {.columns = std::move(columns), .is_blank = is_blank};
}

bool holds_a_pair(std::string_view line) {
  const Tokens sides = split_at(line, '\t');
  return sides.size() == 2 && !split_words(sides[0]).empty() && !split_words(sides[1]).empty();
}

class RunningText final : public PlainFormat {
 public:
  RunningText() : PlainFormat({{.name = "text", .type = ColumnType::kText, .is_prompt = true}}) {}

  [[nodiscard]] std::vector<Column> columns() const override { return {{"text", "tokens"}}; }

 private:
  [[nodiscard]] Cursor open_plain(LineReader& reader,
                                  std::optional<int> /*wanted*/) const override {
    return [&reader]() -> std::optional<Example> {
      std::string line;
      if (!reader.next(line)) return std::nullopt;
      return example_of({split_words(line)});
    };
  }
};

/// Two columns, of which `predict` is given the one that is not wanted.
class PairFormat : public PlainFormat {
 public:
  PairFormat(std::string first, std::string second)
      : PlainFormat(
            {{std::move(first), ColumnType::kText}, {std::move(second), ColumnType::kText}}) {}

 protected:
  using Splitter = std::function<std::vector<Tokens>(std::string_view line)>;

 private:
  [[nodiscard]] Cursor open_plain(LineReader& reader, std::optional<int> wanted) const final {
    return [&reader, wanted,
            split = wanted ? Splitter() : splitter_for(reader)]() -> std::optional<Example> {
      std::string line;
      if (!reader.next(line)) return std::nullopt;
      if (!wanted && !trimmed(line).empty()) return example_of(split(line));
      std::vector<Tokens> columns{split_words(line), {}};
      if (wanted == 0) std::swap(columns[0], columns[1]);
      return example_of(std::move(columns));
    };
  }

  /// For the lines of the reader, which has given none yet.
  virtual Splitter splitter_for(LineReader& reader) const = 0;
};

/// Whether the extensions say that each source is followed by its target.
bool come_in_turn(std::span<const Path> files) {
  const auto are_alike = [](const Path& one, const Path& other) {
    return extension_of(one) == extension_of(other);
  };
  if (files.size() == 2 || are_alike(files[0], files[1])) return false;
  return are_alike(files[0], files[files.size() / 2]) ||
         std::ranges::equal(files.first(files.size() - 2), files.subspan(2), are_alike);
}

class Aligned final : public PairFormat {
 public:
  Aligned() : PairFormat("source", "target") {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"source", "source tokens"}, {"target", "target tokens"}};
  }

  Warnings read_files(std::span<const Path> files, const Visitor& visit) const override {
    if (files.size() <= 1 || names_its_columns(files)) return Format::read_files(files, visit);
    if (files.size() % 2 != 0) {
      throw InputError(
          "aligned files are the sources and then as many targets, but there are {} files",
          files.size());
    }
    if (come_in_turn(files)) {
      throw InputError(
          "aligned files are all the sources and then all the targets, which would pair {} with {}",
          files[0].string(), files[files.size() / 2].string());
    }
    Warnings warnings;
    for (std::size_t index = 0; index < files.size() / 2; ++index) {
      LineReader sources(files[index]);
      LineReader targets(files[index + files.size() / 2]);
      read_pair(sources, targets, visit);
      for (const LineReader* reader : {&sources, &targets}) {
        std::ranges::move(reader->warnings(), std::back_inserter(warnings));
      }
    }
    return warnings;
  }

 private:
  /// Whether the first file does, and so holds both sides. A pipe cannot be looked at beforehand.
  [[nodiscard]] bool names_its_columns(std::span<const Path> files) const {
    std::error_code ignored;  // Opening the file will report it.
    if (!std::filesystem::is_regular_file(files.front(), ignored)) return false;
    LineReader reader(files.front());
    return open_named(reader, std::nullopt).has_value();
  }

  Splitter splitter_for(LineReader& reader) const override {
    constexpr std::size_t kLinesLookedAt = 20;
    std::vector<Tokens> rows;
    for (std::size_t at = 0; at < kLinesLookedAt && reader.peek(at) != nullptr; ++at) {
      if (holds_a_pair(*reader.peek(at))) rows.push_back(split_at(*reader.peek(at), '\t'));
    }
    const auto is_two_words = [](const Tokens& row) {
      return split_words(row[0]).size() + split_words(row[1]).size() == 2;
    };
    if (rows.size() > 1 && is_two_words(rows[0]) &&
        std::ranges::count_if(rows, is_two_words) == 1) {
      reader.warn_at(1, fmt::format("'{0}' and '{1}' are read as a pair; if they are a header, set "
                                    "data.column_names to {{source: {0}, target: {1}}}",
                                    trimmed(rows[0][0]), trimmed(rows[0][1])));
    }
    const bool quotes_all = rows.size() > 1 && std::ranges::all_of(rows, [](const Tokens& row) {
                              return unquoted(row[0]) && unquoted(row[1]);
                            });
    return [&reader, quotes_all](std::string_view line) {
      std::vector<Tokens> pair;
      for (const std::string& side : sides_of(reader, line)) {
        pair.push_back(split_words(quotes_all ? unquoted(side).value_or(side) : unescaped(side)));
      }
      return pair;
    };
  }

  static Tokens sides_of(const LineReader& reader, std::string_view line) {
    Tokens sides = split_at(line, '\t');
    while (sides.size() > 2 && split_words(sides.back()).empty()) sides.pop_back();
    if (sides.size() != 2) {
      reader.fail(
          "expected a source, one tab and a target, found {} tabs; any other table needs a header "
          "with 'source' and 'target'; or else name two files, the source and the target",
          sides.size() - 1);
    }
    return sides;
  }

  static void read_pair(LineReader& sources, LineReader& targets, const Visitor& visit) {
    bool has_unpaired_text = false;  // Blank lines at the end of one file do no harm.
    for (std::string source, target;; source.clear(), target.clear()) {
      const bool has_source = sources.next(source);
      const bool has_target = targets.next(target);
      if (!has_source && !has_target) break;
      if (sources.line_number() == 1 && holds_a_pair(source) && holds_a_pair(target)) {
        sources.fail(
            "this looks like a source, a tab and a target, as {} does; join such files into one",
            targets.name());
      }
      const Example example = example_of({split_words(source), split_words(target)});
      if (has_source && has_target) {
        sources.blame([&] { visit(example); });
      } else if (!example.is_blank) {
        has_unpaired_text = true;
      }
    }
    if (has_unpaired_text) {
      throw InputError("aligned files need equally many lines, but {} has {} and {} has {}",
                       sources.name(), sources.line_number(), targets.name(),
                       targets.line_number());
    }
  }
};

class Lexicon final : public PairFormat {
 public:
  Lexicon() : PairFormat("word", "phonemes") {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"word", "words"}, {"phonemes", "phonemes"}};
  }
  [[nodiscard]] bool has_alternatives() const override { return true; }

 private:
  Splitter splitter_for(LineReader& reader) const override {
    return [&reader](std::string_view line) { return split_entry(reader, line); };
  }

  static std::vector<Tokens> split_entry(LineReader& reader, std::string_view line) {
    // The CMU dictionary has both kinds of comment.
    if (line.find('\t') == std::string::npos) line = line.substr(0, line.find(" # "));
    if (line.starts_with(";;;") || split_words(line).empty()) return {{}, {}};
    line = trimmed(line);
    // Before a tab, an entry may be several words.
    const std::size_t gap = line.find(line.find('\t') == std::string::npos ? ' ' : '\t');
    if (gap == std::string::npos) {
      reader.fail("expected a word and its phonemes, but the line is only '{}'", line);
    }
    // Tabs alone may separate phonemes, but a number is a pronunciation's probability.
    const std::string_view rest = trimmed(line.substr(gap));
    if (const std::size_t tab = rest.find('\t');
        tab != std::string::npos &&
        (rest.find(' ') != std::string::npos || parse<double>(rest.substr(0, tab)))) {
      reader.warn_at(reader.line_number(),
                     "there are over two columns, and all but the first are read as phonemes");
    }
    return {split_words(without_variant_number(line.substr(0, gap))),
            split_words(line.substr(gap))};
  }

  /// The CMU dictionary writes a second pronunciation of READ under READ(2).
  static std::string_view without_variant_number(std::string_view word) {
    if (!word.ends_with(')')) return word;
    const std::size_t open = word.find_last_not_of("0123456789", word.size() - 2);
    const bool is_numbered =
        open != std::string::npos && open > 0 && word[open] == '(' && open + 2 < word.size();
    return is_numbered ? word.substr(0, open) : word;
  }
};

}  // namespace

std::unique_ptr<Format> running_text_format() { return std::make_unique<RunningText>(); }

std::unique_ptr<Format> aligned_format() { return std::make_unique<Aligned>(); }

std::unique_ptr<Format> lexicon_format() { return std::make_unique<Lexicon>(); }

}  // namespace troupe::data
