#pragma once

#include <functional>
#include <vector>

#include "core/data/batch/batch.h"
#include "core/heads/negatives.h"
#include "core/nn/options.h"
#include "core/nn/scope.h"

namespace troupe {

/// The data of a leaf for one micro-batch: ids or numbers, as its type says.
struct Feed {
  std::vector<Index> ids;
  std::vector<double> numbers;
  std::vector<RawKey> keys;  ///< For a table of raw keys, what the ids are yet to be found from.
};

/// The negatives are those of the head that made the leaf. Outside training there are none.
using DeriveFeed = std::function<Feed(const data::Batch& batch, const Negatives& negatives)>;

/// What a head is built from.
struct HeadSite {
  [[nodiscard]] const data::Field& target() const { return encoding.fields[field]; }
  /// Of the target. Throws InputError if there are none.
  [[nodiscard]] Index classes() const {
    if (const Index count = encoding.id_count(field); count > 0) return count;
    throw InputError("min_count leaves the field '{}' no labels", target().name);
  }

  const nn::Options& options;
  nn::Scope& scope;
  const data::Encoding& encoding;
  Value input;
  int field = 0;                   ///< The target.
  bool is_output = false;          ///< It is the model's last head.
  std::span<const Index> cutoffs;  ///< Of the metrics of a ranking.

  // Each makes a new leaf. Its ids are looked up in `table`, unless that is null.

  /// For the target's ids or numbers.
  std::function<Value(Value table)> read_target;
  /// For data that the host works out from each micro-batch.
  std::function<Value(Type type, DeriveFeed derive, Value table)> derive;
  /// If the target has a catalog: builds the item tower, which has a row for each item that it is
  /// given. See Head::tower_items.
  std::function<Value()> build_item_tower;
};

}  // namespace troupe
