#pragma once

#include "core/decode/class_scores.h"
#include "dist/shard/route.h"

namespace troupe {

/// The rows that a model's output is scored against.
struct ShardedClasses {
  std::optional<Owners> owners;  ///< Without them, each worker has all.
  decode::Classes own;           ///< On a rank that has none, only the width counts.
  Stream* stream = nullptr;      ///< That may read them.
};

ShardedClasses rows_of_table(const RouteContext& context, int table, std::span<const Loan> loans);

/// Scores a worker's queries against all classes, wherever they are, and perhaps `ranks` their
/// targets. The queries go to the rows, so no rank needs them all. All workers and owners call
/// this, a server with no queries.
decode::ClassScores score_across_shards(const RouteContext& context, const ShardedClasses& classes,
                                        const decode::ClassQueries& mine, bool ranks);

}  // namespace troupe
