// The formats of models that generate sequences.

#include <algorithm>

#include "core/data/format.h"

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

class RunningText final : public HeaderlessFormat {
 public:
  [[nodiscard]] std::vector<Column> columns() const override { return {{"text", "tokens"}}; }

  std::optional<Example> read(LineReader& reader, std::optional<int> /*wanted*/) const override {
    std::string line;
    if (!reader.next(line)) return std::nullopt;
    return example_of({split_words(line)});
  }
};

/// Two columns, of which `predict` is given the one that is not wanted.
class PairFormat : public HeaderlessFormat {
 public:
  std::optional<Example> read(LineReader& reader, std::optional<int> wanted) const final {
    std::string line;
    if (!reader.next(line)) return std::nullopt;
    std::vector<Tokens> columns{split_words(line), {}};
    if (wanted == 0) std::swap(columns[0], columns[1]);
    return example_of(wanted || columns[0].empty() ? columns : split_pair(reader, line));
  }

 private:
  virtual std::vector<Tokens> split_pair(const LineReader& reader, std::string_view line) const = 0;
};

class Aligned final : public PairFormat {
 public:
  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"source", "source tokens"}, {"target", "target tokens"}};
  }

  void read_files(std::span<const Path> files, const Visitor& visit) const override {
    if (files.size() <= 1) return Format::read_files(files, visit);
    if (files.size() % 2 != 0) {
      throw InputError(
          "aligned files are the sources and then as many targets, but there are {} files",
          files.size());
    }
    if (language_of(files[0]) != language_of(files[1]) &&
        language_of(files[0]) == language_of(files[files.size() / 2])) {
      throw InputError(
          "aligned files are all the sources and then all the targets, which would pair {} with {}",
          files[0].string(), files[files.size() / 2].string());
    }
    for (std::size_t index = 0; index < files.size() / 2; ++index) {
      read_pair(files[index], files[index + files.size() / 2], visit);
    }
  }

 private:
  std::vector<Tokens> split_pair(const LineReader& reader, std::string_view line) const override {
    Tokens sides = split_at(line, '\t');
    while (sides.size() > 2 && split_words(sides.back()).empty()) sides.pop_back();
    if (sides.size() != 2) {
      reader.fail(
          "expected a source, one tab and a target, found {} tabs; or else name two files, the "
          "source and the target",
          sides.size() - 1);
    }
    return {split_words(sides[0]), split_words(sides[1])};
  }

  /// What is likely to name it: ".de" of "train.de.gz".
  static Path language_of(const Path& file) {
    return (file.extension() == ".gz" ? file.stem() : file).extension();
  }

  static void read_pair(const Path& source_path, const Path& target_path, const Visitor& visit) {
    LineReader sources(source_path);
    LineReader targets(target_path);
    bool has_unpaired_text = false;  // Blank lines at the end of one file do no harm.
    for (std::string source, target;; source.clear(), target.clear()) {
      const bool has_source = sources.next(source);
      const bool has_target = targets.next(target);
      if (!has_source && !has_target) break;
      if (sources.line_number() == 1 && holds_a_pair(source) && holds_a_pair(target)) {
        sources.fail(
            "this looks like a source, a tab and a target, as {} does; join such files into one",
            target_path.string());
      }
      const Example example = example_of({split_words(source), split_words(target)});
      if (has_source && has_target) {
        visit(example);
      } else if (!example.is_blank) {
        has_unpaired_text = true;
      }
    }
    if (has_unpaired_text) {
      throw InputError("aligned files need equally many lines, but {} has {} and {} has {}",
                       source_path.string(), sources.line_number(), target_path.string(),
                       targets.line_number());
    }
  }
};

class Lexicon final : public PairFormat {
 public:
  [[nodiscard]] std::vector<Column> columns() const override {
    return {{"word", "words"}, {"phonemes", "phonemes"}};
  }
  [[nodiscard]] bool has_alternatives() const override { return true; }

 private:
  std::vector<Tokens> split_pair(const LineReader& reader, std::string_view line) const override {
    // The CMU dictionary has both kinds of comment.
    if (line.find('\t') == std::string::npos) line = line.substr(0, line.find(" # "));
    if (line.starts_with(";;;") || split_words(line).empty()) return {{}, {}};
    const std::size_t start = line.find_first_not_of(" \t");
    line = line.substr(start, line.find_last_not_of(" \t") + 1 - start);
    // Before a tab, an entry may be several words.
    const std::size_t gap = line.find(line.find('\t') == std::string::npos ? ' ' : '\t');
    if (gap == std::string::npos) {
      reader.fail("expected a word and its phonemes, but the line is only '{}'", line);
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
