#include "core/data/batch/histories.h"

#include <algorithm>
#include <cmath>

#include "core/data/encode/catalog.h"

namespace troupe::data {
namespace {

/// Some of the events of all examples.
struct KeptEvents {
  std::vector<Index> rows;
  std::vector<Index> offsets{0};  ///< Of each example among them.
};

/// A gap then reaches back to the kept event before, and is 0 if there is none.
void widen_gaps(const Field& field, const KeptEvents& kept, Ragged& values) {
  const std::vector<Index>& starts = values.offsets.front();
  std::vector<double>& gaps = values.numbers;
  for (std::size_t example = 1; example < kept.offsets.size(); ++example) {
    const Index first = kept.offsets[example - 1];
    const bool has_lost_start =
        first < kept.offsets[example] && kept.rows[first] > starts[example - 1];
    if (has_lost_start) gaps[kept.rows[first]] = 0;
    for (Index at = first + 1; at < kept.offsets[example]; ++at) {
      if (kept.rows[at] == kept.rows[at - 1] + 1) continue;
      double sum = 0;
      for (Index row = kept.rows[at - 1] + 1; row <= kept.rows[at]; ++row) {
        sum += field.log ? std::expm1(gaps[row]) : gaps[row];
      }
      gaps[kept.rows[at]] = field.log ? std::log1p(sum) : sum;
    }
  }
}

}  // namespace

void number_unseen_items(const Dataset& dataset, std::span<Ragged> fields) {
  const Encoding& encoding = dataset.encoding();
  for (int index = 0; index < std::ssize(fields); ++index) {
    const Field& field = encoding.fields[index];
    if (!field.has_catalog && field.subject != Subject::kLaterItems) continue;
    for (const Index trained = encoding.vocabulary(index).size(); Index & id : fields[index].ids) {
      if (id < trained) continue;
      id = encoding.catalog ? encoding.catalog->find(dataset.label(index, id)) : kUnknownId;
    }
  }
}

Index skip_unknown_items(const Encoding& encoding, std::span<Ragged> fields) {
  const auto own = std::ranges::find_if(encoding.fields, &Field::skips_unknown);
  if (own == encoding.fields.end()) return 0;
  const Ragged& items = fields[own - encoding.fields.begin()];
  KeptEvents kept;
  for (Index row = 0; const Index end : std::span(items.offsets.front()).subspan(1)) {
    for (; row < end; ++row) {
      if (items.ids[row] != kUnknownId || row + 1 == end) kept.rows.push_back(row);
    }
    kept.offsets.push_back(std::ssize(kept.rows));
  }
  const Index skipped = std::ssize(items.ids) - std::ssize(kept.rows);

  for (std::size_t index = 0; skipped > 0 && index < fields.size(); ++index) {
    const Field& field = encoding.fields[index];
    if (field.column_level != own->column_level) continue;
    Ragged& values = fields[index];
    if (field.subject == Subject::kTimeGap && field.content == Content::kNumbers) {
      widen_gaps(field, kept, values);
    }
    values.offsets.erase(values.offsets.begin());
    values = values.select(kept.rows);
    values.offsets.insert(values.offsets.begin(), kept.offsets);
  }
  return skipped;
}

}  // namespace troupe::data
