#include "core/data/formats/format.h"

#include <fmt/ranges.h>

#include "core/base/suggest.h"
#include "core/data/formats/parquet.h"
#include "core/data/formats/records.h"
#include "core/data/io/parquet_file.h"

namespace troupe::data {
namespace {

std::vector<Tokens> owned(std::span<const TokenViews> columns) {
  std::vector<Tokens> all;
  for (const TokenViews& tokens : columns) all.emplace_back(tokens.begin(), tokens.end());
  return all;
}

/// Returns whether any token may have needed it.
bool compose_row(Row& row, const LineReader& reader) {
  if (!row.has_escapes && !reader.may_be_decomposed()) return false;
  reader.blame([&] { row.compose(reader.dialect().verbatim_columns); });
  return true;
}

/// The part before this one reads the lines that are skipped here.
void go_to_start(const Part& part, bool has_sentences, LineReader& reader) {
  reader.seek(part.begin);
  for (std::string_view line; reader.lines_past_range() == 0 && reader.next_verbatim(line);) {
    if (!has_sentences || trimmed(line).empty()) break;
  }
  reader.count_from(part.lines_before);
}

}  // namespace

Example example_at(const RecordBatch& batch, Index record) {
  Example example{.columns = std::vector<Tokens>(batch.column_count())};
  Cells::Digits digits;
  for (int index = 0; index < std::ssize(example.columns); ++index) {
    const Cells& cells = batch.column(index);
    for (Index entry = cells.start(record); entry < cells.start(record + 1); ++entry) {
      example.columns[index].emplace_back(cells.text(entry, digits));
    }
    for (Index list = cells.first_list(record); list < cells.first_list(record + 1); ++list) {
      example.list_ends.push_back({index, cells.start_of_list(list + 1) - cells.start(record)});
    }
  }
  return example;
}

void Format::rename_in_files(const std::string& column, std::string name) {
  if (named_.empty()) throw InputError("this format has no header to find its columns by");
  std::vector<std::string> names;
  for (TableColumn& named : named_) {
    if (names.emplace_back(named.name) != column) continue;
    named.name_in_files = std::move(name);
    return;
  }
  throw InputError("the data has no column '{}'; {}", column, suggest(column, names));
}

std::vector<TableColumn> Format::columns_to_predict(int wanted) const {
  const Records records{named_, wanted};
  std::vector<TableColumn> read;
  for (int column = 0; column < std::ssize(named_); ++column) {
    if (records.reads(column)) read.push_back(named_[column]);
  }
  return read;
}

std::vector<Part> Format::split(std::span<const Path> files, std::int64_t bytes) const {
  const auto can_seek = [&](const Path& file) {
    LineReader reader(file);
    reader.set_dialect(dialect_);
    return reader.can_seek();
  };
  std::vector<Part> parts;
  for (const Path& file : files) {
    if (is_parquet(file)) {
      std::ranges::move(split_parquet(file, bytes), std::back_inserter(parts));
      continue;
    }
    std::error_code is_no_regular_file;
    const auto size = static_cast<std::int64_t>(file_size(file, is_no_regular_file));
    const std::int64_t count = size > bytes && can_seek(file) ? (size - 1) / bytes + 1 : 1;
    for (std::int64_t index = 0; index < count; ++index) {
      parts.push_back({{file}, index * (size / count), (index + 1) * (size / count)});
    }
    parts.back().end = Part::kToTheEnd;
  }
  return parts;
}

PartReport Format::read(const Part& part, const BatchVisitor& visit) const {
  if (part.frame != nullptr || is_parquet(part.files.front())) {
    if (named_.empty()) {
      throw InputError("{}: this format is read from lines of text, not from a table",
                       part.files.front().string());
    }
    ArrowTable table{.name = part.files.front(),
                     .records = {named_, part.wanted, dialect_.verbatim_columns},
                     .complete = [&](Row& row) { complete(row, part.wanted.has_value()); },
                     .on_fault = part.on_fault};
    if (part.frame == nullptr) return read_parquet(part, std::move(table), visit);
    table.constants = part.frame->constants;
    return table.read(part.frame->rows, visit);
  }
  LineReader reader(part.files.front());
  reader.set_dialect(dialect_);
  reader.set_range_end(part.end);
  const std::unique_ptr<Rows> rows =
      within_memory(reader, [&] { return open_rows(reader, std::nullopt); });
  if (part.begin > 0) go_to_start(part, has_sentences(), reader);
  const auto next = [&](Row& row) {
    if (reader.lines_past_range() > 0 || !rows->next(row)) return false;
    compose_row(row, reader);
    return true;
  };
  read_batches(columns().size(), reader, next, visit);
  if (reader.lines_past_range() > 1 && !has_sentences()) throw CannotSplit();
  rows->finish(part);
  return {reader.line_number() - part.lines_before, reader.doubts(), reader.spellings()};
}

Warnings Format::read_files(std::span<const Path> files, const Visitor& visit) const {
  const auto visit_each = [&](const RecordBatch& batch) {
    for (Index record = 0; record < batch.size(); ++record) {
      try {
        visit(example_at(batch, record));
      } catch (const InputError& error) {
        batch.fail(record, error.what());
      }
    }
  };
  Warnings warnings;
  for (const Part& part : split(files, Part::kToTheEnd)) {
    for (const Doubt& doubt : read(part, visit_each).doubts) warnings.push_back(doubt.message());
  }
  return warnings;
}

Format::Cursor Format::open(LineReader& reader, std::optional<int> wanted) const {
  reader.set_dialect(dialect_);
  const std::shared_ptr<Rows> rows = open_rows(reader, wanted);
  const auto text = std::make_shared<RecordBatch>(columns().size(), reader.name());
  const auto next = [&reader, rows, text]() -> std::optional<Example> {
    text->clear();
    Row row(*text);
    if (!rows->next(row)) {
      rows->finish({});
      return std::nullopt;
    }
    Example example{.columns = owned(row.columns),
                    .list_ends = row.list_ends,
                    .is_blank = row.is_blank,
                    .reply = row.reply,
                    .lines = {row.lines.begin(), row.lines.end()},
                    .token_lines = row.token_lines};
    if (compose_row(row, reader)) {
      example.verbatim_columns = std::exchange(example.columns, owned(row.columns));
    }
    return example;
  };
  return [&reader, next] { return within_memory(reader, next); };
}

std::string Format::write(const Example& /*example*/, int /*wanted*/,
                          std::span<const std::string> answer) const {
  return fmt::format("{}\n", fmt::join(answer, " "));
}

std::unique_ptr<Rows> PlainFormat::open_rows(LineReader& reader, std::optional<int> wanted) const {
  std::unique_ptr<Rows> named = open_named(reader, wanted);
  return named ? std::move(named) : open_plain(reader, wanted);
}

std::unique_ptr<Rows> PlainFormat::open_named(LineReader& reader, std::optional<int> wanted) const {
  const Records records{named_columns(), wanted};
  if (is_json_lines(records, reader)) return open_json_lines(records, reader);
  return open_if_table(records, reader);
}

}  // namespace troupe::data
