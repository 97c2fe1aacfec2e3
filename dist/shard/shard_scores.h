#pragma once

#include "core/decode/class_scores.h"
#include "core/model/network.h"
#include "dist/shard/route.h"

namespace troupe {

/// Scores a worker's queries against the whole table of the model's output, wherever its rows are.
/// The queries go to the rows, so no rank needs the table. All ranks call this, a server with no
/// queries.
decode::ClassScores score_across_shards(const RouteContext& context, const Network& network,
                                        std::span<const Loan> loans,
                                        const decode::ClassQueries& mine);

}  // namespace troupe
