// The formats that hold one token on each line.

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/data/formats/format.h"

namespace troupe::data {
namespace {

constexpr int kMissing = -1;

bool is_blank(std::string_view line) { return trimmed(line).empty(); }

bool is_document_start(std::string_view line) { return line.starts_with("-DOCSTART-"); }

class ColumnFormat : public Format {
 public:
  struct Place {
    std::string name;
    int cell = kMissing;
  };

  explicit ColumnFormat(std::vector<Place> places) : places_(std::move(places)) {}

  [[nodiscard]] std::vector<Column> columns() const final {
    std::vector<Column> columns;
    for (const Place& place : places_) {
      columns.push_back({place.name, "tokens", place.cell == kMissing});
    }
    return columns;
  }

  [[nodiscard]] bool has_sentences() const final { return true; }

  [[nodiscard]] Cursor open(LineReader& reader, std::optional<int> wanted) const final {
    return [this, &reader, wanted] { return read(reader, wanted); };
  }

  std::optional<Example> read(LineReader& reader, std::optional<int> wanted) const {
    Example example{.columns = std::vector<Tokens>(places_.size())};
    std::size_t bytes = 0;
    for (std::string line; reader.next(line);) {
      bytes += line.size() + 1;
      if (bytes > kLongestLineMib << 20) {
        reader.fail("the sentence is longer than the limit of {} MiB; an empty line ends one",
                    kLongestLineMib);
      }
      example.lines.push_back(line);
      if (is_blank(line)) break;
      Tokens cells = read_token(reader, line, wanted ? places_[*wanted].cell : kMissing);
      if (cells.empty()) continue;
      example.token_lines.push_back(example.lines.size() - 1);
      for (std::size_t column = 0; column < places_.size(); ++column) {
        const int cell = places_[column].cell;
        if (wanted && std::cmp_equal(column, *wanted)) cells.at(cell) = std::string(kPlaceholder);
        example.columns[column].push_back(cell == kMissing ? "_" : std::move(cells[cell]));
      }
    }
    if (example.lines.empty()) return std::nullopt;
    example.is_blank = example.token_lines.empty();
    return example;
  }

  [[nodiscard]] std::string write(const Example& example, int wanted,
                                  std::span<const std::string> answer) const final {
    std::vector<std::string> lines = example.lines;
    for (std::size_t token = 0; token < example.token_lines.size(); ++token) {
      std::string& line = lines[example.token_lines[token]];
      line = fill_in(line, places_[wanted].cell, answer[answer.size() == 1 ? 0 : token]);
    }
    return fmt::format("{}\n", fmt::join(lines, "\n"));
  }

 private:
  /// All cells of a token's line, or none if the line holds no token.
  virtual Tokens read_token(const LineReader& reader, std::string_view line,
                            int wanted_cell) const = 0;
  [[nodiscard]] virtual std::string fill_in(std::string_view line, int cell,
                                            const std::string& tag) const = 0;

  std::vector<Place> places_;
};

class Conll final : public ColumnFormat {
 public:
  Conll(std::vector<Place> places, int count) : ColumnFormat(std::move(places)), count_(count) {}

 private:
  [[nodiscard]] Tokens split_with_room(std::string_view line, int wanted_cell) const {
    Tokens cells = split_words(line);
    if (wanted_cell != kMissing && std::ssize(cells) == count_ - 1) {
      cells.emplace(cells.begin() + wanted_cell);
    }
    return cells;
  }

  Tokens read_token(const LineReader& reader, std::string_view line,
                    int wanted_cell) const override {
    if (is_document_start(line)) return {};
    Tokens cells = split_with_room(line, wanted_cell);
    if (std::ssize(cells) != count_) {
      reader.fail("expected {} columns{}, found {}", count_,
                  wanted_cell == kMissing ? "" : " as in training, or all but the tag",
                  cells.size());
    }
    return cells;
  }

  [[nodiscard]] std::string fill_in(std::string_view line, int cell,
                                    const std::string& tag) const override {
    Tokens cells = split_with_room(line, cell);
    cells.at(cell) = tag;
    return fmt::format("{}", fmt::join(cells, line.find('\t') == std::string::npos ? " " : "\t"));
  }

  int count_;
};

class Conllu final : public ColumnFormat {
 public:
  Conllu()
      : ColumnFormat(
            {{"form", 1}, {"lemma", 2}, {"upos", 3}, {"xpos", 4}, {"feats", 5}, {"deprel", 7}}) {}

  [[nodiscard]] bool allows_spaces_in_tags() const override { return true; }

 private:
  Tokens read_token(const LineReader& reader, std::string_view line,
                    int /*wanted_cell*/) const override {
    if (line.starts_with('#')) return {};
    Tokens cells = split_at(line.substr(0, line.find_last_not_of(" \t") + 1), '\t');
    if (cells.size() != 10) reader.fail("expected 10 columns between tabs, found {}", cells.size());
    for (std::string& cell : cells) {
      cell = std::string(trimmed(cell));
      if (cell.empty()) {
        reader.fail("column {} is empty; CoNLL-U writes _ there", &cell - cells.data() + 1);
      }
    }
    const std::string& id = cells.front();
    if (id.find_first_not_of("0123456789-.") != std::string::npos) {
      reader.fail("expected a word's number in the first column, found '{}'", id);
    }
    const bool is_range_or_empty_node = id.find_first_of("-.") != std::string::npos;
    return is_range_or_empty_node ? Tokens() : cells;
  }

  [[nodiscard]] std::string fill_in(std::string_view line, int cell,
                                    const std::string& tag) const override {
    Tokens cells = split_at(line, '\t');
    cells[cell] = tag;
    return fmt::format("{}", fmt::join(cells, "\t"));
  }
};

}  // namespace

std::unique_ptr<Format> conll_format(std::span<const std::string> names, int count) {
  const auto is_required = [](const std::string& name) {
    return name != "..." && !name.ends_with('?');
  };
  auto spare = static_cast<int>(count - std::ranges::count_if(names, is_required));
  const auto optional = static_cast<int>(
      std::ranges::count_if(names, [](const std::string& name) { return name.ends_with('?'); }));
  int unused = std::max(spare - optional, 0);
  if (spare < 0 || (unused > 0 && std::ranges::find(names, "...") == names.end())) {
    throw InputError("the names [{}] do not fit lines of {} columns", fmt::join(names, ", "),
                     count);
  }
  std::vector<ColumnFormat::Place> places;
  int cell = 0;
  for (const std::string& name : names) {
    if (name == "...") {
      cell += std::exchange(unused, 0);
    } else if (is_required(name)) {
      places.push_back({name, cell++});
    } else {
      places.push_back({name.substr(0, name.size() - 1), spare-- > 0 ? cell++ : kMissing});
    }
  }
  return std::make_unique<Conll>(std::move(places), count);
}

int count_conll_columns(const Path& path) {
  LineReader reader(path);
  for (std::string line; reader.next(line);) {
    if (!is_blank(line) && !is_document_start(line)) {
      return static_cast<int>(split_words(line).size());
    }
  }
  throw InputError("{}: there are no examples", path.string());
}

std::unique_ptr<Format> conllu_format() { return std::make_unique<Conllu>(); }

}  // namespace troupe::data
