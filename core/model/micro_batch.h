#pragma once

#include <variant>
#include <vector>

#include "core/data/batch/batch.h"
#include "core/model/network.h"

namespace troupe {

/// Examples that go through the graph in one run.
struct MicroBatch {
  data::Batch batch;
  std::vector<Feed> feeds;  ///< For each input of the network.
  /// Its place among the worker's micro-batches, under which its streams' states are kept.
  int slot = 0;
};

/// `noise` draws the classes of a sampled softmax, which are the same on every worker.
std::vector<MicroBatch> make_micro_batches(const Network& network, std::vector<data::Batch> batches,
                                           RandomKey noise = {});

/// A step divides the sum of its losses by the number of their terms. For a network with
/// `loss_scales`, this sets the scales of some micro-batches of the global batch `whole` so that
/// the result is the weighted loss, however the batch is cut.
void normalize_losses(const Network& network, const data::Batch& whole,
                      std::span<MicroBatch> micro_batches);

/// The distinct rows of one table that some micro-batches look up, grouped by the part that holds
/// them.
struct WantedRows {
  [[nodiscard]] Index size() const { return starts.back(); }

  /// A row's place within its part, or its key.
  std::variant<std::vector<Index>, std::vector<RawKey>> ids;
  std::vector<Index> starts{0};  ///< [parts + 1]
};

/// Finds the rows, and renumbers the micro-batches' ids to count in them, so that the graph sees
/// them as a small table.
WantedRows collect_rows(const Network& network, int table, int parts, bool is_training,
                        std::span<MicroBatch> micro_batches);

/// All the rows of a table. The micro-batches' ids stay as they are.
WantedRows all_rows(Index rows, int parts);

}  // namespace troupe
