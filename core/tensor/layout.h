#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/random.h"

namespace troupe {

class Layout;
using LayoutPtr = std::shared_ptr<const Layout>;

/// Sequences sorted by falling length and interleaved by time step: step 0 of all of them, then
/// step 1 of those that have one, and so on. Each step's rows are a prefix of the step before.
struct Packing {
  std::vector<Index> step_offsets;  ///< [steps + 1]
  std::vector<Index> source_rows;   ///< For each packed row, its row in the sequences.
  std::vector<Index> packed_rows;   ///< The inverse.
  std::vector<Index> lengths;       ///< Of the sequences that are not empty, in their order here.

  [[nodiscard]] Index steps() const { return std::ssize(step_offsets) - 1; }
  /// 0 for a step before the first or after the last.
  [[nodiscard]] Index rows_at(Index step) const {
    return step < 0 || step >= steps() ? 0 : step_offsets[step + 1] - step_offsets[step];
  }
};

/// How the rows of a value are grouped in one batch. It is immutable and lives on the host.
class Layout {
  struct Token {};

 public:
  /// Ungrouped rows.
  static LayoutPtr flat(Index rows);
  /// One row for each example. `numbers` name the examples whatever batch or worker they are in.
  static LayoutPtr examples(std::vector<Index> numbers);
  /// Row s of `parent` owns rows offsets[s] .. offsets[s + 1].
  static LayoutPtr nested(LayoutPtr parent, std::vector<Index> offsets);
  /// The rows of a nested layout in time order, with each sequence back to front if `reversed`.
  static LayoutPtr packed(LayoutPtr sequences, bool reversed);

  explicit Layout(Token /*token*/) {}

  [[nodiscard]] Index rows() const { return rows_; }
  /// The layout with a row for each sequence; null for a flat one.
  [[nodiscard]] const LayoutPtr& parent() const { return parent_; }
  /// Of a layout of examples.
  [[nodiscard]] std::span<const Index> example_numbers() const { return example_numbers_; }
  /// Of a nested layout.
  [[nodiscard]] std::span<const Index> offsets() const { return offsets_; }
  [[nodiscard]] bool is_packed() const { return unpacked_ != nullptr; }
  /// Of a packed layout.
  [[nodiscard]] const Packing& packing() const { return packing_; }

  /// For each row, the row of the parent that owns it.
  [[nodiscard]] std::span<const Index> owners() const { return owners_; }

  /// For each row, a key that follows from its example's number and its position in the example.
  [[nodiscard]] std::span<const RandomKey> row_keys() const;
  /// For each row of a nested or packed layout, the key of the row that owns it.
  [[nodiscard]] std::span<const RandomKey> owner_keys() const;

 private:
  [[nodiscard]] RandomKey key_of(Index row) const;

  Index rows_ = 0;
  LayoutPtr parent_;
  LayoutPtr unpacked_;
  std::vector<Index> example_numbers_;
  std::vector<Index> offsets_;
  std::vector<Index> owners_;
  Packing packing_;

  mutable std::once_flag row_keys_made_;
  mutable std::vector<RandomKey> row_keys_;
  mutable std::once_flag owner_keys_made_;
  mutable std::vector<RandomKey> owner_keys_;
};

}  // namespace troupe
