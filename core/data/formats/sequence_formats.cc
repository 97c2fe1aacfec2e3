// The formats of models that generate sequences.

#include <algorithm>

#include "core/base/parse.h"
#include "core/data/formats/records.h"
#include "core/data/io/csv_splitter.h"
#include "core/data/io/parquet_file.h"

namespace troupe::data {
namespace {

/// The words of some texts, one for each column.
void fill_row(std::initializer_list<std::string_view> texts, Row& row) {
  for (std::size_t column = 0; const std::string_view text : texts) {
    split_words(text, row.columns[column++]);
  }
  row.is_blank = std::ranges::all_of(row.columns, &TokenViews::empty);
}

/// The two sides, if the line has one tab and words on each side of it.
std::optional<std::array<std::string_view, 2>> as_pair(std::string_view line) {
  const std::size_t tab = line.find('\t');
  if (tab == std::string::npos || tab != line.rfind('\t')) return std::nullopt;
  const std::array sides{trimmed(line.substr(0, tab)), trimmed(line.substr(tab))};
  return sides[0].empty() || sides[1].empty() ? std::nullopt : std::optional(sides);
}

class RunningText final : public PlainFormat {
 public:
  RunningText() : PlainFormat({{.name = "text", .type = ColumnType::kText, .is_prompt = true}}) {}

  [[nodiscard]] std::vector<Column> columns() const override { return {{"text", "tokens"}}; }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_plain(LineReader& reader,
                                                 std::optional<int> /*wanted*/) const override {
    return rows_of_lines(reader, [](std::string_view line, Row& row) { fill_row({line}, row); });
  }
};

/// Two columns, of which `predict` is given the one that is not wanted.
class PairFormat : public PlainFormat {
 public:
  PairFormat(std::string first, std::string second)
      : PlainFormat(
            {{std::move(first), ColumnType::kText}, {std::move(second), ColumnType::kText}}) {}

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_plain(LineReader& reader,
                                                 std::optional<int> wanted) const final {
    if (!wanted) return open_pairs(reader);
    return rows_of_lines(reader, [wanted](std::string_view line, Row& row) {
      wanted == 0 ? fill_row({"", line}, row) : fill_row({line}, row);
    });
  }

  [[nodiscard]] virtual std::unique_ptr<Rows> open_pairs(LineReader& reader) const = 0;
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

/// The lines of a file of sources, each with that of a file of targets.
class LinePairs {
 public:
  LinePairs(const Part& part, const Dialect& dialect)
      : sources_(part.files[0]), targets_(part.files[1]) {
    sources_.set_dialect(dialect);
    targets_.set_dialect(dialect);
  }

  PartReport read(const RecordSource::BatchVisitor& visit) {
    const auto starts_with_pair = [](LineReader& reader) {
      return reader.peek() != nullptr && as_pair(*reader.peek());
    };
    if (starts_with_pair(sources_) && starts_with_pair(targets_)) {
      sources_.fail_at(1, fmt::format("this looks like a source, a tab and a target, as {} does; "
                                      "with `data.delimiter: tab`, each file is read as pairs",
                                      targets_.name()));
    }
    read_batches(2, sources_, [&](Row& row) { return next(row); }, visit);
    if (has_unpaired_text_) {
      throw InputError("aligned files need equally many lines, but {} has {} and {} has {}",
                       sources_.name(), sources_.line_number(), targets_.name(),
                       targets_.line_number());
    }
    PartReport report{.doubts = sources_.doubts()};
    std::ranges::copy(targets_.doubts(), std::back_inserter(report.doubts));
    return report;
  }

 private:
  bool next(Row& row) {
    const bool has_source = read_side(sources_, 0, row);
    const bool has_target = read_side(targets_, 1, row);
    row.is_blank = std::ranges::all_of(row.columns, &TokenViews::empty);
    // Blank lines at the end of one file do no harm.
    if (has_source != has_target && !std::exchange(row.is_blank, true)) has_unpaired_text_ = true;
    return has_source || has_target;
  }

  static bool read_side(LineReader& reader, int column, Row& row) {
    for (std::string_view line; reader.next_verbatim(line);) {
      if (reader.is_comment(line)) continue;
      within_memory(reader, [&] { split_words(row.keep(line), row.columns[column]); });
      if (reader.may_be_decomposed()) {
        reader.blame([&] { row.compose(reader.dialect().verbatim_columns); });
      }
      return true;
    }
    return false;
  }

  LineReader sources_;
  LineReader targets_;
  bool has_unpaired_text_ = false;
};

class Aligned final : public PairFormat {
 public:
  Aligned() : PairFormat("source", "target") {}

  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"source", "source tokens"}, {"target", "target tokens"}};
  }

  [[nodiscard]] std::vector<Part> split(std::span<const Path> files,
                                        std::int64_t bytes) const override {
    if (files.size() <= 1 || holds_both_sides(files.front())) return Format::split(files, bytes);
    const std::size_t half = files.size() / 2;
    if (files.size() % 2 != 0) {
      throw InputError(
          "aligned files are the sources and then as many targets, but there are {} files",
          files.size());
    }
    if (come_in_turn(files)) {
      throw InputError(
          "aligned files are all the sources and then all the targets, which would pair {} with {}",
          files[0].string(), files[half].string());
    }
    std::vector<Part> parts;
    for (std::size_t index = 0; index < half; ++index) {
      parts.push_back({.files = {files[index], files[index + half]}});
    }
    return parts;
  }

  PartReport read(const Part& part, const BatchVisitor& visit) const override {
    if (part.files.size() == 1) return Format::read(part, visit);
    return LinePairs(part, dialect()).read(visit);
  }

 private:
  /// A pipe cannot be looked at beforehand.
  [[nodiscard]] bool holds_both_sides(const Path& file) const {
    std::error_code ignored;  // Opening the file will report it.
    if (!std::filesystem::is_regular_file(file, ignored)) return dialect().describes_table();
    if (is_parquet(file)) return true;
    LineReader reader(file);
    reader.set_dialect(dialect());
    return open_named(reader, std::nullopt) != nullptr;
  }

  [[nodiscard]] std::unique_ptr<Rows> open_pairs(LineReader& reader) const override {
    return rows_of_lines(reader, [&reader, quoting = look_at_start(reader)](std::string_view line,
                                                                            Row& row) {
      if (trimmed(line).empty()) return fill_row({}, row);
      const std::size_t tab = line.find('\t');
      const std::size_t end = tab == std::string::npos ? tab : line.find('\t', tab + 1);
      if (tab == std::string::npos || !trimmed(line.substr(std::min(end, line.size()))).empty()) {
        reader.fail(
            "expected a source, one tab and a target, found {} tabs; any other table needs a "
            "header with 'source' and 'target', or data.columns; or else name two files, the "
            "source and the target",
            std::ranges::count(line.substr(0, line.find_last_not_of(" \t")), '\t'));
      }
      fill_row({without_quotes(line.substr(0, tab), quoting, row),
                without_quotes(line.substr(tab + 1), quoting, row)},
               row);
    });
  }

  /// Returns the file's quoting.
  static Quoting look_at_start(LineReader& reader) {
    constexpr std::size_t kLinesLookedAt = 20;
    std::vector<std::array<std::string_view, 2>> pairs;
    for (std::size_t at = 0; at < kLinesLookedAt && reader.peek(at) != nullptr; ++at) {
      if (const auto pair = as_pair(*reader.peek(at))) pairs.push_back(*pair);
    }
    const Dialect& dialect = reader.dialect();
    if (pairs.size() < 2) return dialect.quoting;
    const auto is_two_words = [](const auto& pair) {
      return pair[0].find(' ') == std::string::npos && pair[1].find(' ') == std::string::npos;
    };
    if (!dialect.has_header && is_two_words(pairs[0]) &&
        std::ranges::count_if(pairs, is_two_words) == 1) {
      reader.warn_at(1, fmt::format("'{0}' and '{1}' are read as a pair; if they are a header, set "
                                    "data.column_names to {{source: {0}, target: {1}}}",
                                    excerpt(pairs[0][0]), excerpt(pairs[0][1])));
    }
    const auto is_quoted = [](const auto& pair) {
      return unquoted(pair[0], Quoting::kDouble) && unquoted(pair[1], Quoting::kDouble);
    };
    const bool quotes_all =
        dialect.quoting == Quoting::kGuessed && std::ranges::all_of(pairs, is_quoted);
    return quotes_all ? Quoting::kDouble : dialect.quoting;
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
  [[nodiscard]] std::unique_ptr<Rows> open_pairs(LineReader& reader) const override {
    return rows_of_lines(
        reader, [&reader](std::string_view line, Row& row) { split_entry(reader, line, row); });
  }

  static void split_entry(LineReader& reader, std::string_view line, Row& row) {
    // The CMU dictionary has both kinds of comment.
    if (line.find('\t') == std::string::npos) line = line.substr(0, line.find(" # "));
    if (line.starts_with(";;;") || trimmed(line).empty()) return fill_row({}, row);
    line = trimmed(line);
    // Before a tab, an entry may be several words.
    const std::size_t gap = line.find(line.find('\t') == std::string::npos ? ' ' : '\t');
    if (gap == std::string::npos) {
      reader.fail("expected a word and its phonemes, but the line is only '{}'", line);
    }
    const std::string_view rest = trimmed(line.substr(gap));
    fill_row({without_variant_number(line.substr(0, gap)), rest}, row);
    // Tabs alone may separate phonemes, but a number is a pronunciation's probability.
    const TokenViews& phonemes = row.columns[1];
    const bool has_tab = rest.find('\t') != std::string::npos;
    const bool has_number = phonemes.size() > 1 && parse<double>(phonemes[0]) &&
                            (has_tab || phonemes[0].find('.') != std::string::npos);
    if (has_number || (has_tab && rest.find(' ') != std::string::npos)) {
      reader.warn(
          "there are over two columns, and all but the first are read as phonemes; to leave out a "
          "probability, set data.columns to [word, probability, phonemes], and data.delimiter to "
          "tab or space");
    }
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
