#include "core/tensor/layout.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/base/numbers_from.h"

namespace troupe {

LayoutPtr Layout::flat(Index rows) {
  auto layout = std::make_shared<Layout>(Token());
  layout->rows_ = rows;
  return layout;
}

LayoutPtr Layout::examples(std::vector<Index> numbers) {
  auto layout = std::make_shared<Layout>(Token());
  layout->rows_ = std::ssize(numbers);
  layout->example_numbers_ = std::move(numbers);
  return layout;
}

LayoutPtr Layout::nested(LayoutPtr parent, std::vector<Index> offsets) {
  if (std::ssize(offsets) != parent->rows() + 1 || offsets.front() != 0 ||
      !std::ranges::is_sorted(offsets)) {
    throw InputError("{} sequences need {} offsets that rise from 0", parent->rows(),
                     parent->rows() + 1);
  }
  auto layout = std::make_shared<Layout>(Token());
  layout->rows_ = offsets.back();
  layout->owners_.reserve(layout->rows_);
  for (Index owner = 0; owner < parent->rows(); ++owner) {
    layout->owners_.resize(offsets[owner + 1], owner);
  }
  layout->parent_ = std::move(parent);
  layout->offsets_ = std::move(offsets);
  return layout;
}

LayoutPtr Layout::packed(LayoutPtr sequences, bool reversed) {
  const std::span<const Index> offsets = sequences->offsets();
  const auto length = [&](Index sequence) { return offsets[sequence + 1] - offsets[sequence]; };
  std::vector<Index> running = numbers_from(0, sequences->parent()->rows());
  std::ranges::stable_sort(running, std::greater(), length);

  auto layout = std::make_shared<Layout>(Token());
  Packing& packing = layout->packing_;
  packing.source_rows.reserve(sequences->rows());
  packing.packed_rows.resize(sequences->rows());
  layout->owners_.reserve(sequences->rows());
  for (Index step = 0;; ++step) {
    packing.step_offsets.push_back(std::ssize(packing.source_rows));
    while (!running.empty() && length(running.back()) <= step) running.pop_back();
    if (running.empty()) break;
    for (const Index sequence : running) {
      const Index row = reversed ? offsets[sequence + 1] - 1 - step : offsets[sequence] + step;
      packing.packed_rows[row] = std::ssize(packing.source_rows);
      packing.source_rows.push_back(row);
      layout->owners_.push_back(sequence);
      if (step == 0) packing.lengths.push_back(length(sequence));
    }
  }
  layout->rows_ = sequences->rows();
  layout->parent_ = sequences->parent();
  layout->unpacked_ = std::move(sequences);
  return layout;
}

std::span<const RandomKey> Layout::row_keys() const {
  std::call_once(row_keys_made_, [&] {
    row_keys_.reserve(rows_);
    for (Index row = 0; row < rows_; ++row) row_keys_.push_back(key_of(row));
  });
  return row_keys_;
}

std::span<const RandomKey> Layout::owner_keys() const {
  std::call_once(owner_keys_made_, [&] {
    for (const Index owner : owners_) owner_keys_.push_back(parent_->row_keys()[owner]);
  });
  return owner_keys_;
}

RandomKey Layout::key_of(Index row) const {
  if (unpacked_) return unpacked_->row_keys()[packing_.source_rows[row]];
  if (parent_) return parent_->row_keys()[owners_[row]].with(row - offsets_[owners_[row]]);
  return RandomKey().with(example_numbers_.empty() ? row : example_numbers_[row]);
}

}  // namespace troupe
