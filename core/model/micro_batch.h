#pragma once

#include <variant>
#include <vector>

#include "core/config/network.h"
#include "core/data/batch/batch.h"

namespace troupe {

/// Examples that go through the graph in one run.
struct MicroBatch {
  data::Batch batch;
  std::vector<std::vector<Index>> ids;  ///< For each input of the network.
  int slot =
      0;  ///< Its place among the worker's micro-batches, under which its streams' states are kept.
};

/// `noise` draws the classes of a sampled softmax, which are the same on every worker.
std::vector<MicroBatch> make_micro_batches(const config::Network& network,
                                           std::vector<data::Batch> batches, RandomKey noise = {});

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
WantedRows collect_rows(const config::Network& network, int table, int parts, bool is_training,
                        std::span<MicroBatch> micro_batches);

/// All the rows of a table. The micro-batches' ids stay as they are.
WantedRows all_rows(Index rows, int parts);

}  // namespace troupe
