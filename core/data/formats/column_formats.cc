// The formats that hold one token on each line.

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/data/formats/format.h"

namespace troupe::data {
namespace {

constexpr int kMissing = -1;

bool is_document_start(std::string_view line) { return line.starts_with("-DOCSTART-"); }

/// Trimmed, and without the empty ones at the end beyond `count`.
void split_cells(std::string_view line, std::string_view delimiter, int count, TokenViews& cells) {
  cells.clear();
  if (delimiter == " ") return split_words(line, cells);
  split_at(line, delimiter, cells);
  std::ranges::transform(cells, cells.begin(), trimmed);
  while (std::ssize(cells) > count && cells.back().empty()) cells.pop_back();
}

/// Runs of tabs count as one, since they are used to line columns up.
void split_at_tabs(std::string_view line, TokenViews& cells) {
  split_cells(line, "\t", 0, cells);
  std::erase(cells, "");
}

std::string with_cell_replaced(std::string_view line, std::string_view cell,
                               std::string_view text) {
  return std::string(line).replace(cell.data() - line.data(), cell.size(), text);
}

class ColumnFormat : public Format {
 public:
  struct Place {
    std::string name;
    int cell = kMissing;
  };

  ColumnFormat(std::vector<Place> places, std::span<const TableColumn> used)
      : Format(as_lists(places, used)), places_(std::move(places)) {}

  [[nodiscard]] std::vector<Column> columns() const final {
    std::vector<Column> columns;
    for (const Place& place : places_) {
      columns.push_back({place.name, "tokens", place.cell == kMissing});
    }
    return columns;
  }

  [[nodiscard]] bool has_sentences() const final { return true; }

  [[nodiscard]] std::string write(const Example& example, int wanted,
                                  std::span<const std::string> answer) const final {
    if (example.lines.empty()) return Format::write(example, wanted, answer);  // From a table.
    std::vector<std::string> lines = example.lines;
    for (std::size_t token = 0; token < example.token_lines.size(); ++token) {
      std::string& line = lines[example.token_lines[token]];
      line = fill_in(line, places_[wanted].cell, answer[answer.size() == 1 ? 0 : token]);
    }
    return fmt::format("{}\n", fmt::join(lines, "\n"));
  }

 protected:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const override {
    return std::make_unique<Sentences>(*this, reader, wanted);
  }

 private:
  static std::vector<TableColumn> as_lists(std::span<const Place> places,
                                           std::span<const TableColumn> used) {
    std::vector<TableColumn> lists;
    for (const auto& [name, cell] : places) {
      const auto use = std::ranges::find(used, name, &TableColumn::name);
      lists.push_back({.name = name,
                       .type = ColumnType::kText,
                       .aligned_with = 0,
                       .is_target = use != used.end() && use->is_target,
                       .is_unused = cell == kMissing || use == used.end()});
    }
    return lists;
  }

  void complete(Row& row, bool /*predicts*/) const final {
    for (std::size_t column = 0; column < places_.size(); ++column) {
      if (places_[column].cell == kMissing) std::ranges::fill(row.columns[column], "_");
    }
  }

  class Sentences final : public Rows {
   public:
    Sentences(const ColumnFormat& format, LineReader& reader, std::optional<int> wanted)
        : format_(format), reader_(reader), wanted_(wanted) {}

    bool next(Row& row) override {
      std::size_t bytes = 0;
      for (std::string_view line; reader_.next_verbatim(line);) {
        bytes += line.size() + 1;
        if (bytes > kLongestLineMib << 20) {
          reader_.fail("the sentence is longer than the limit of {} MiB; an empty line ends one",
                       kLongestLineMib);
        }
        line = row.keep(line);
        if (wanted_) row.lines.push_back(line);
        if (trimmed(line).empty()) break;
        if (!reader_.is_comment(line)) add_token(line, row);
      }
      row.is_blank = row.columns.front().empty();
      return bytes > 0;
    }

   private:
    void add_token(std::string_view line, Row& row) {
      const std::vector<Place>& places = format_.places_;
      const int wanted_cell = wanted_ ? places[*wanted_].cell : kMissing;
      if (!format_.read_token(reader_, line, wanted_cell, cells_)) return;
      if (wanted_) {
        row.token_lines.push_back(row.lines.size() - 1);
        cells_.at(wanted_cell) = kPlaceholder;
      }
      check_room_for_tokens(row.columns.front().size() * places.size());
      for (std::size_t column = 0; column < places.size(); ++column) {
        const int cell = places[column].cell;
        row.columns[column].push_back(cell == kMissing ? "_" : cells_[cell]);
      }
    }

    const ColumnFormat& format_;
    LineReader& reader_;
    std::optional<int> wanted_;
    TokenViews cells_;
  };

  /// Gives all cells of a token's line. Returns false if the line holds no token.
  virtual bool read_token(LineReader& reader, std::string_view line, int wanted_cell,
                          TokenViews& cells) const = 0;
  /// All else stays as it is.
  [[nodiscard]] virtual std::string fill_in(std::string_view line, int cell,
                                            const std::string& tag) const = 0;

  std::vector<Place> places_;
};

class Conll final : public ColumnFormat {
 public:
  Conll(std::vector<Place> places, int count, std::span<const TableColumn> used)
      : ColumnFormat(std::move(places), used), count_(count) {}

  [[nodiscard]] bool allows_spaces_in_tags() const override {
    return !dialect().delimiter.empty() && dialect().delimiter != " ";
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const override {
    // A line without its tag is then one word, such as a number in groups of three digits.
    if (wanted && count_ == 2) reader.keep_no_break_spaces();
    return ColumnFormat::open_rows(reader, wanted);
  }

  /// Returns false if a line with tabs had to be split at its spaces too.
  bool split_line(std::string_view line, bool may_lack_tag, TokenViews& cells) const {
    if (!dialect().delimiter.empty()) {
      split_cells(line, dialect().delimiter, count_, cells);
      return true;
    }
    const bool has_tabs = line.find('\t') != std::string::npos;
    if (has_tabs) {
      split_at_tabs(line, cells);
      if (std::ssize(cells) == count_ || (may_lack_tag && std::ssize(cells) == count_ - 1)) {
        return true;
      }
    }
    const std::size_t between_tabs = has_tabs ? cells.size() : 0;
    split_cells(line, " ", count_, cells);
    return !has_tabs || cells.size() == between_tabs;
  }

  bool read_token(LineReader& reader, std::string_view line, int wanted_cell,
                  TokenViews& cells) const override {
    if (is_document_start(line)) return false;
    const bool predicts = wanted_cell != kMissing;
    const bool is_clear = split_line(line, predicts, cells);
    if (predicts && std::ssize(cells) == count_ - 1) cells.emplace(cells.begin() + wanted_cell);
    if (std::ssize(cells) != count_) {
      if (!is_clear) split_at_tabs(line, cells);
      reader.fail("expected {} columns{}, found {}{}", count_,
                  predicts ? " as in training, or all but the tag" : "", cells.size(),
                  dialect().delimiter == "\t" || !is_clear ? " between tabs" : "");
    }
    if (!is_clear) {
      reader.warn("the line has too few cells between its tabs, and is split at spaces too");
    }
    for (int cell = 0; cell < count_; ++cell) {
      if (cells[cell].empty() && cell != wanted_cell) reader.fail("column {} is empty", cell + 1);
    }
    return true;
  }

  [[nodiscard]] std::string fill_in(std::string_view line, int cell,
                                    const std::string& tag) const override {
    TokenViews cells;
    split_line(line, /*may_lack_tag=*/true, cells);
    if (std::ssize(cells) == count_) return with_cell_replaced(line, cells[cell], tag);
    std::string gap = dialect().delimiter;
    if (gap.empty()) gap = line.find('\t') == std::string::npos ? " " : "\t";
    if (cell < std::ssize(cells)) {
      return with_cell_replaced(line, cells[cell].substr(0, 0), tag + gap);
    }
    return fmt::format("{}{}{}", std::string_view(line.begin(), cells.back().end()), gap, tag);
  }

  int count_;
};

class Conllu final : public ColumnFormat {
 public:
  explicit Conllu(std::span<const TableColumn> used)
      : ColumnFormat(
            {{"form", 1}, {"lemma", 2}, {"upos", 3}, {"xpos", 4}, {"feats", 5}, {"deprel", 7}},
            used) {}

  [[nodiscard]] bool allows_spaces_in_tags() const override { return true; }

 private:
  bool read_token(LineReader& reader, std::string_view line, int /*wanted_cell*/,
                  TokenViews& cells) const override {
    if (line.starts_with('#')) return false;
    split_cells(line, "\t", 0, cells);
    if (cells.size() != 10) reader.fail("expected 10 columns between tabs, found {}", cells.size());
    if (const auto empty = std::ranges::find(cells, ""); empty != cells.end()) {
      reader.fail("column {} is empty; CoNLL-U writes _ there", empty - cells.begin() + 1);
    }
    const std::string_view id = cells.front();
    if (id.find_first_not_of("0123456789-.") != std::string::npos) {
      reader.fail("expected a word's number in the first column, found '{}'", id);
    }
    const bool is_range_or_empty_node = id.find_first_of("-.") != std::string::npos;
    return !is_range_or_empty_node;
  }

  [[nodiscard]] std::string fill_in(std::string_view line, int cell,
                                    const std::string& tag) const override {
    TokenViews cells;
    split_at(line, "\t", cells);
    return with_cell_replaced(line, cells[cell], tag);
  }
};

std::vector<ColumnFormat::Place> places_of(std::span<const std::string> names, int count) {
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
  return places;
}

/// Of a file whose first token line has tabs. Its spaces separate cells too if every line then has
/// equally many.
ConllShape shape_with_tabs(int words, int between_tabs, LineReader& reader) {
  constexpr int kLinesLookedAt = 1000;
  bool has_equal_words = true;
  bool has_equal_tabs = true;
  TokenViews cells;
  std::string_view line;
  for (int at = 0; at < kLinesLookedAt && reader.next_verbatim(line); ++at) {
    if (trimmed(line).empty() || is_document_start(line) || reader.is_comment(line)) continue;
    split_at_tabs(line, cells);
    has_equal_tabs = has_equal_tabs && std::ssize(cells) == between_tabs;
    split_cells(line, " ", 0, cells);
    has_equal_words = has_equal_words && std::ssize(cells) == words;
  }
  if (has_equal_words || between_tabs == 1) return {words};
  return {between_tabs, has_equal_tabs};
}

}  // namespace

std::unique_ptr<Format> conll_format(std::span<const std::string> names, int count,
                                     std::span<const TableColumn> used) {
  return std::make_unique<Conll>(places_of(names, count), count, used);
}

ConllShape find_conll_shape(const Path& path, const Dialect& dialect,
                            std::span<const std::string> names) {
  LineReader reader(path);
  reader.set_dialect(dialect);
  for (std::string_view line; reader.next_verbatim(line);) {
    if (trimmed(line).empty() || is_document_start(line) || reader.is_comment(line)) continue;
    const Index number = reader.line_number();
    const bool is_hashed = line.starts_with('#') && dialect.comment.empty();
    const ConllShape shape = within_memory(reader, [&] {
      TokenViews cells;
      split_cells(line, dialect.delimiter.empty() ? " " : dialect.delimiter, 0, cells);
      const auto count = static_cast<int>(cells.size());
      if (!dialect.delimiter.empty() || line.find('\t') == std::string::npos) {
        return ConllShape{count};
      }
      split_at_tabs(line, cells);
      return shape_with_tabs(count, static_cast<int>(cells.size()), reader);
    });
    try {
      places_of(names, shape.count);
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}; {}", path.string(), number, error.what(),
                       is_hashed ? "if this line is a comment, set data.comment to '#'"
                                 : "see data.columns and data.delimiter");
    }
    return shape;
  }
  throw InputError("{}: there are no examples", path.string());
}

std::unique_ptr<Format> conllu_format(std::span<const TableColumn> used) {
  return std::make_unique<Conllu>(used);
}

}  // namespace troupe::data
