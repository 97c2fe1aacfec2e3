#include "core/data/formats/arrow_table.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/data/formats/row_writer.h"
#include "core/data/io/guesses.h"

namespace troupe::data {
namespace {

using Place = ArrowColumn::Place;

const ArrowColumn& column_at(const ArrowColumn& root, const ColumnPath& path) {
  const ArrowColumn* column = &root;
  for (const int child : path) column = &column->children()[child].plain();
  return *column;
}

/// How many levels of lists a column has, and what the innermost hold.
std::pair<int, const ArrowColumn*> unwrap_lists(const ArrowColumn& column) {
  if (column.plain().kind() != ArrowColumn::Kind::kList) return {0, &column.plain()};
  const auto [depth, entries] = unwrap_lists(column.plain().children().front());
  return {depth + 1, entries};
}

void check_arrow_type(const TableColumn& column, const ArrowColumn& stored) {
  using enum ArrowColumn::Kind;
  const auto [depth, entries] = unwrap_lists(stored);
  if (stored.kind() == kStruct) {
    throw InputError(
        "'{0}' has columns of its own; data.column_names.{1} can name one, as {0}.NAME",
        column.heading(), column.name);
  }
  if (entries->kind() == kStruct || entries->kind() == kOther) {
    throw InputError("'{}' holds {}, which Troupe does not read", column.heading(),
                     entries->kind() == kStruct ? "structs in a list"
                     : entries->format() == "+m"
                         ? "maps"
                         : format_message("Arrow's type '{}'", entries->format()));
  }
  // A writer that has seen only empty lists cannot know how deep they would go.
  if (depth == 0 || (entries->kind() == kNull && depth < column.list_depth())) return;
  check_depth(column, column.type == ColumnType::kLists ? std::min(depth, 2) : depth);
}

/// As a line of a text file would give it.
std::string_view stored_text(std::string_view bytes, Row& row) {
  const auto is_plain = [](unsigned char byte) { return byte >= ' ' && byte < 0x80; };
  if (bytes.size() > kLongestLineMib << 20) {
    throw InputError("a string is longer than the limit of {} MiB", kLongestLineMib);
  }
  if (std::ranges::all_of(bytes, is_plain)) return row.keep(bytes);
  if (bytes.find('\0') != std::string::npos) throw InputError("a string holds a NUL character");
  std::string text =
      is_valid_utf8(bytes) ? std::string(bytes) : with_stray_bytes_as_windows_1252(bytes);
  std::ranges::replace_if(text, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  row.has_escapes = true;
  return row.keep(text);
}

/// Reads one column of a table.
class ArrowCells {
 public:
  ArrowCells(const TableColumn& column, int index, const ArrowColumn& root, ColumnPath path)
      : column_(column),
        index_(index),
        root_(root),
        path_(std::move(path)),
        kind_(column_at(root, path_).kind()),
        depth_(unwrap_lists(column_at(root, path_)).first) {}

  /// Whether its numbers can go into a batch as they are, since no check of a row needs them.
  [[nodiscard]] bool is_typed() const {
    return (kind_ == ArrowColumn::Kind::kSigned || kind_ == ArrowColumn::Kind::kReal) &&
           (column_.type == ColumnType::kId || column_.type == ColumnType::kNumber) &&
           !column_.is_target;
  }
  [[nodiscard]] bool is_null(Index row) const { return place_of(row).column == nullptr; }
  [[nodiscard]] bool joins_levels() const { return depth_ > 2; }
  [[nodiscard]] const TableColumn& column() const { return column_; }

  void add_typed(Index row, RowWriter& writer) const {
    const auto [values, at] = place_of(row);
    Cells& cells = writer.cells(index_);
    const bool is_real = kind_ == ArrowColumn::Kind::kReal;
    if (values == nullptr) return is_real ? cells.add_real(NAN) : cells.add_null_whole();
    is_real ? cells.add_real(values->real(at)) : cells.add_whole(values->whole(at));
  }

  void add_tokens(Index row, Row& to) const {
    const Place cell = place_of(row);
    if (depth_ == 0) return append_cell(text_of(cell, to), column_.type, index_, to);
    if (column_.list_depth() == 1) return add_entries(cell, to);
    for_each_entry(cell, [&](Place list) {
      add_entries(list, to);
      to.end_list(index_);
    });
  }

 private:
  [[nodiscard]] Place place_of(Index row) const {
    Place place{&root_, row};
    for (const int child : path_) {
      if (place.column != nullptr) place = place.column->member(place.row, child);
    }
    return place;
  }

  template <class Visit>
  static void for_each_entry(Place list, const Visit& visit) {
    if (list.column == nullptr) return;
    const auto [first, end] = list.column->entries(list.row);
    check_room_for_tokens(end - first);
    for (Index entry = first; entry < end; ++entry) {
      visit(list.column->children().front().resolved(entry));
    }
  }

  void add_entries(Place list, Row& to) const {
    for_each_entry(list, [&](Place entry) {
      const ArrowColumn& entries = list.column->children().front().plain();
      if (entries.kind() == ArrowColumn::Kind::kList) return add_entries(entry, to);
      append_entry(text_of(entry, to), column_.type, to.columns[index_]);
    });
  }

  [[nodiscard]] std::string_view text_of(Place place, Row& row) const {
    using enum ArrowColumn::Kind;
    const auto [values, at] = place;
    if (values == nullptr) return "";
    const ArrowColumn::Kind kind = values->kind();
    if (kind == kText) return stored_text(values->bytes(at), row);
    Cells::Digits digits;
    if (kind == kReal) return row.keep(Cells::spell(values->real(at), digits));
    if (column_.holds_numbers() && (kind == kDate || kind == kInstant)) {
      return row.keep(values->seconds(at).number());
    }
    return row.keep(values->spelt(at));
  }

  const TableColumn& column_;
  int index_;
  const ArrowColumn& root_;
  ColumnPath path_;
  ArrowColumn::Kind kind_;
  int depth_;
};

/// Reads the rows of one stream.
class ArrowRows {
 public:
  ArrowRows(const ArrowTable& table, const ArrowColumn& root,
            const RecordSource::BatchVisitor& visit)
      : table_(table),
        writer_({table.records.columns.size(), table.name, RecordBatch::Unit::kRow}, visit),
        rows_(table.rows_before) {
    for (int index = 0; index < std::ssize(table.records.columns); ++index) {
      if (!table.records.reads(index)) continue;
      const TableColumn& column = table.records.columns[index];
      if (std::optional<ColumnPath> path = ArrowTable::find(root, column.heading())) {
        const ArrowCells cells(column, index, root, std::move(*path));
        (cells.is_typed() ? typed_ : spelt_).push_back(cells);
      } else {
        constants_.emplace_back(index, table.constants.at(lowercase(column.heading())));
      }
    }
  }

  /// Of the array that the root is attached to.
  void add(Index row) {
    ++rows_;
    try {
      fill(row, writer_.row());
    } catch (const InputError& error) {
      return fail(error.what());
    } catch (const std::bad_alloc&) {
      return fail("the example is too large for this process's memory; cut it into shorter ones");
    }
    if (writer_.row().is_blank) return writer_.row().clear();
    for (const ArrowCells& cells : typed_) cells.add_typed(row, writer_);
    writer_.end_row(rows_);
  }

  void flush() { writer_.flush(); }

  [[nodiscard]] std::vector<Doubt> doubts() const {
    std::vector<Doubt> all;
    for (const ArrowCells& cells : spelt_) {
      if (!cells.joins_levels() || table_.rows_before > 0) continue;
      all.push_back({.text = format_message(
                         "{}: '{}' has over two levels of lists; the inner ones are read as one",
                         table_.name, cells.column().heading())});
    }
    return all;
  }

 private:
  void fill(Index row, Row& to) const {
    for (const ArrowCells& cells : spelt_) cells.add_tokens(row, to);
    for (const auto& [index, text] : constants_) {
      append_cell(stored_text(text, to), table_.records.columns[index].type, index, to);
    }
    if (to.has_escapes) to.compose(table_.records.verbatim_columns);
    // As a line of text is, and a row of CSV.
    const auto is_empty = [](const TokenViews& cell) {
      return cell.empty() || (cell.size() == 1 && cell[0].empty());
    };
    to.is_blank =
        !table_.records.wanted && to.list_ends.empty() &&
        std::ranges::all_of(to.columns, is_empty) &&
        std::ranges::all_of(typed_, [&](const ArrowCells& cells) { return cells.is_null(row); });
    if (to.is_blank) return;
    table_.records.complete(to);
    if (table_.complete) table_.complete(to);
  }

  void fail(std::string_view cause) {
    writer_.row().clear();
    writer_.flush();
    if (!table_.on_fault) throw InputError("{}: row {}: {}", table_.name, rows_, cause);
    table_.on_fault(InputError("{}: row {}: {}", table_.name, rows_, cause));
  }

  const ArrowTable& table_;
  RowWriter writer_;
  Index rows_;
  std::vector<ArrowCells> typed_;
  std::vector<ArrowCells> spelt_;
  std::vector<std::pair<int, std::string>> constants_;
};

std::string name_as_text(const ArrowColumn& column) {
  return composed(trimmed(with_stray_bytes_as_windows_1252(column.name())));
}

}  // namespace

std::optional<ColumnPath> ArrowTable::find(const ArrowColumn& root, std::string_view heading) {
  if (root.kind() != ArrowColumn::Kind::kStruct) return std::nullopt;
  Tokens names;
  std::ranges::transform(root.children(), std::back_inserter(names), name_as_text);
  const Header header(std::array{Heading{std::string(heading)}}, names, "");
  if (const int place = header.places.front(); place != Header::kUnnamed) {
    if (std::ranges::count(names, names[place]) == 1) return ColumnPath{place};
    throw InputError("there are two columns named '{}'", names[place]);
  }
  const std::size_t dot = heading.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  std::optional<ColumnPath> path = find(root, heading.substr(0, dot));
  const auto inner = path ? find(column_at(root, *path), heading.substr(dot + 1)) : std::nullopt;
  if (!inner) return std::nullopt;
  path->push_back(inner->front());
  return path;
}

void ArrowTable::check(const ArrowColumn& root) const try {
  for (int index = 0; index < std::ssize(records.columns); ++index) {
    if (!records.reads(index)) continue;
    const TableColumn& column = records.columns[index];
    if (const std::optional<ColumnPath> path = find(root, column.heading())) {
      check_arrow_type(column, column_at(root, *path));
    } else if (!constants.contains(lowercase(column.heading()))) {
      Tokens names;
      std::ranges::transform(root.children(), std::back_inserter(names), name_as_text);
      throw InputError("there is no column '{}'; {}", column.heading(),
                       Records::hint(column, names));
    }
  }
} catch (const InputError& error) {
  throw InputError("{}: {}", name, error.what());
}

PartReport ArrowTable::read(ArrowArrayStream& stream,
                            const RecordSource::BatchVisitor& visit) const {
  const auto failure = [&] {
    const char* cause = stream.get_last_error(&stream);
    return InputError("{}: cannot read its rows: {}", name, cause == nullptr ? "" : cause);
  };
  ArrowOwner<ArrowSchema> schema;
  if (stream.get_schema(&stream, &schema) != 0) throw failure();
  ArrowColumn root(schema);
  check(root);
  ArrowRows rows(*this, root, visit);
  for (ArrowOwner<ArrowArray> array;; array.reset()) {
    const bool has_failed = stream.get_next(&stream, &array) != 0;
    if (has_failed || array.release == nullptr) {
      rows.flush();
      if (has_failed) throw failure();
      return {.doubts = rows.doubts()};
    }
    root.attach(array);
    for (Index row = 0; row < array.length; ++row) rows.add(row);
  }
}

}  // namespace troupe::data
