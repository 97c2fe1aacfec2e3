#include "core/data/encode/selection.h"

#include <fmt/ranges.h>

#include "core/base/numbers_from.h"
#include "core/base/random.h"

namespace troupe::data {
namespace {

Tokens entries_in(const Cells& cells, Index record) {
  Tokens tokens;
  Cells::Digits digits{};
  for (Index entry = cells.start(record); entry < cells.start(record + 1); ++entry) {
    tokens.emplace_back(cells.text(entry, digits));
  }
  return tokens;
}

}  // namespace

Selection::Selection(const RecordBatch& batch) : records(numbers_from(0, batch.size())) {}

Index count_items(const Cells& cells, Index record) {
  const Index lists = cells.first_list(record + 1) - cells.first_list(record);
  return lists > 0 ? lists : cells.start(record + 1) - cells.start(record);
}

Index end_without(const Cells& cells, Index record, Index items, Index dropped) {
  const Index end = cells.start(record + 1);
  if (dropped == 0) return end;
  const Index end_list = cells.first_list(record + 1);
  return end_list > cells.first_list(record) ? cells.start_of_list(end_list - dropped)
                                             : end - (end - cells.start(record)) / items * dropped;
}

Selector::Selector(const Source& source, const Format& format)
    : source_(source),
      has_alternatives_(format.has_alternatives()),
      dropped_items_(format.drops_items() ? 0 : static_cast<Index>(source.dropped_items)) {
  const std::vector<Column> columns = format.columns();
  for (int column = 0; dropped_items_ > 0 && column < std::ssize(columns); ++column) {
    if (columns[column].level == columns.back().level) shortened_columns_.push_back(column);
  }
}

Selection Selector::select(const RecordBatch& batch) const {
  Selection selection(batch);
  selection.dropped_items = dropped_items_;
  selection.shortened_columns = shortened_columns_;
  if (dropped_items_ > 0) {
    std::erase_if(selection.records, [&](Index record) {
      return count_items(batch.column(batch.column_count() - 1), record) <= dropped_items_;
    });
  }
  // The alternatives of one word go together, or the dev set would hold words of training.
  if (source_.takes && has_alternatives_) {
    std::erase_if(selection.records, [&](Index record) {
      const Tokens word = entries_in(batch.column(0), record);
      return !source_.takes(hash_text(lowercase(fmt::format("{}", fmt::join(word, " ")))));
    });
  }
  return selection;
}

}  // namespace troupe::data
