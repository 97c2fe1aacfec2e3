#pragma once

#include <variant>
#include <vector>

#include "core/data/batch/batch.h"
#include "core/data/batch/batch_order.h"
#include "core/model/network.h"

namespace troupe {

/// Examples that go through the graph in one run.
struct MicroBatch {
  data::Batch batch;
  std::vector<Feed> feeds;  ///< For each input of the network.
  /// Its place among the worker's micro-batches, under which its streams' states are kept.
  int slot = 0;
  data::Batch items;  ///< What the item tower reads. Either batch may be without fields.
};

/// For scoring or predicting.
std::vector<MicroBatch> make_micro_batches(const Network& network,
                                           std::vector<data::Batch> batches);

/// A worker's micro-batches of a training step. What mixes examples, which is negatives from the
/// batch and the sum of the losses' weights, follows from the global batch, however that is dealt.
std::vector<MicroBatch> make_training_batches(const Network& network, data::BatchOrder& order,
                                              Index number, data::Deal deal, RandomKey noise);

/// The items of a catalog go through the tower in blocks of so many, whoever computes them, since a
/// product may round by its shape.
inline constexpr Index kItemsInBlock = 1024;

/// For the item tower alone.
MicroBatch make_item_block(const Network& network, const data::Encoding& encoding, Index block);

/// The distinct rows of one table that some micro-batches look up, grouped by the part that holds
/// them.
struct WantedRows {
  [[nodiscard]] Index size() const { return starts.back(); }

  /// A row's place within its part, or its key.
  std::variant<std::vector<Index>, std::vector<RawKey>> ids;
  std::vector<Index> starts{0};  ///< [parts + 1]
};

/// Finds the rows, and renumbers the micro-batches' ids to count in them, so that the graph sees
/// them as a small table. `is_scoring` leaves out the inputs that only training reads.
WantedRows collect_rows(const Network& network, int table, int parts, bool is_scoring,
                        std::span<MicroBatch> micro_batches);

/// All the rows of a table. The micro-batches' ids stay as they are.
WantedRows all_rows(Index rows, int parts);

}  // namespace troupe
