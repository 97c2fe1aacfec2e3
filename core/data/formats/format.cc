#include "core/data/formats/format.h"

#include <fmt/ranges.h>

#include "core/base/suggest.h"
#include "core/data/formats/records.h"

namespace troupe::data {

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

Warnings Format::read_files(std::span<const Path> files, const Visitor& visit) const {
  Warnings warnings;
  for (const Path& path : files) {
    LineReader reader(path);
    const Cursor next = open(reader, std::nullopt);
    while (const std::optional<Example> example = next()) reader.blame([&] { visit(*example); });
    std::ranges::move(reader.warnings(), std::back_inserter(warnings));
  }
  return warnings;
}

std::vector<Part> Format::split(std::span<const Path> files, std::int64_t /*bytes*/) const {
  if (files.empty()) return {};
  return {{.files = {files.begin(), files.end()}}};
}

PartReport Format::read(const Part& part, const BatchVisitor& visit) const {
  RecordBatch batch(columns().size(), "");  // `read_files` names the place of a fault.
  PartReport report;
  for (std::string& warning : read_files(part.files, [&](const Example& example) {
         if (example.is_blank) return;
         batch.add_record(example.columns, 0);
         visit(batch);
         batch.clear();
       })) {
    report.doubts.push_back({.text = std::move(warning)});
  }
  return report;
}

std::string Format::write(const Example& /*example*/, int /*wanted*/,
                          std::span<const std::string> answer) const {
  return fmt::format("{}\n", fmt::join(answer, " "));
}

Format::Cursor PlainFormat::open(LineReader& reader, std::optional<int> wanted) const {
  std::optional<Cursor> named = open_named(reader, wanted);
  return named ? std::move(*named) : open_plain(reader, wanted);
}

std::optional<Format::Cursor> PlainFormat::open_named(LineReader& reader,
                                                      std::optional<int> wanted) const {
  const Records records{named_columns(), wanted};
  if (is_json_lines(records, reader)) return open_json_lines(records, reader);
  if (has_header(records, reader)) return open_table(records, reader);
  return std::nullopt;
}

}  // namespace troupe::data
