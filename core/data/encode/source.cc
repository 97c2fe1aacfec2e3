#include "core/data/encode/source.h"

#include "core/base/random.h"
#include "core/data/encode/selection.h"

namespace troupe::data {
namespace {

Example example_in(const RecordBatch& batch, Index record, const Selection& selection) {
  Example example = example_at(batch, record);
  for (const int column : selection.shortened_columns) {
    const Cells& cells = batch.column(column);
    const Index items = count_items(batch.column(batch.column_count() - 1), record);
    example.columns[column].resize(end_without(cells, record, items, selection.dropped_items) -
                                   cells.start(record));
  }
  return example;
}

}  // namespace

std::vector<Part> Source::parts(const Format& format, std::int64_t bytes) const {
  std::vector<Part> all = files.empty() ? std::vector<Part>() : format.split(files, bytes);
  for (Part& part : all) {
    part.split = split;
    part.dropped_items = dropped_items;
  }
  return all;
}

void Source::for_each_example(const Format& format,
                              const std::function<void(const Example&)>& visit) const {
  const Selector selector(*this, format);
  Index first = 0;
  for (const Part& part : parts(format, Part::kToTheEnd)) {
    format.read(part, [&](const RecordBatch& batch) {
      const Selection selection = selector.select(batch);
      for (const Index record : selection.records) {
        if (selector.needs_numbers() && !takes(first + record)) continue;
        visit(example_in(batch, record, selection));
      }
      first += batch.size();
    });
  }
}

bool is_held_out(std::uint64_t key, double share) {
  return RandomKey().with("held out").with(key).uniform() < share;
}

}  // namespace troupe::data
