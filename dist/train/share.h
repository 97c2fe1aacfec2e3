#pragma once

#include <vector>

#include "core/config/network.h"
#include "core/data/batch.h"

namespace troupe {

/// Examples that go through the graph in one run.
struct Piece {
  data::Batch batch;
  std::vector<std::vector<Index>> ids;  ///< For each input of the network.
  int slot = 0;  ///< Its place among the worker's pieces, under which its streams' states are kept.
};

/// `noise` draws the classes of a sampled softmax, which are the same on every worker.
std::vector<Piece> make_pieces(const config::Network& network, std::vector<data::Batch> batches,
                               RandomKey noise = {});

/// One worker's part of a global batch.
struct Share {
  std::vector<Piece> pieces;
  /// For each parameter, the distinct rows that the pieces look up, if it is a sparse table. The
  /// pieces' ids count in these rows, so the graph sees them as a small table. If it is empty, the
  /// pieces need the tables whole.
  std::vector<std::vector<Index>> rows;
};

/// A share whose rows are to be pulled.
Share deduplicate(const config::Network& network, std::vector<Piece> pieces);

}  // namespace troupe
