#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/config/network.h"
#include "core/data/batch.h"

namespace troupe {

/// Examples that go through the graph in one run.
struct Piece {
  Piece(const config::Network& network, data::Batch examples);

  data::Batch batch;
  std::vector<std::vector<Index>> ids;  ///< For each input of the network.
};

/// How a global batch is dealt out.
struct Deal {
  int worker = 0;
  int workers = 1;
  Index pieces_each = 1;
};

/// One worker's part of a global batch.
struct Share {
  std::vector<Piece> pieces;
  /// For each parameter, the distinct rows that the pieces look up, if it is a sparse table. The
  /// pieces' ids count in these rows, so the graph sees them as a small table.
  std::vector<std::vector<Index>> rows;
};

/// This worker's pieces of the batch, without those that are empty. See data::make_batch for
/// `noise`.
std::vector<Piece> deal_pieces(const config::Network& network, const data::Dataset& dataset,
                               std::span<const Index> examples, Deal deal,
                               std::optional<RandomKey> noise = std::nullopt);

Share make_share(const config::Network& network, std::vector<Piece> pieces);

/// Goes once through a data set in order, as an evaluation does.
class Sweep {
 public:
  /// Each worker takes about `batch_size` examples at a time.
  Sweep(const config::Network& network, const data::Dataset& dataset, Deal deal, Index batch_size)
      : network_(network), dataset_(dataset), deal_(deal), stride_(batch_size * deal.workers) {}

  [[nodiscard]] bool is_done() const { return first_ >= dataset_.size(); }
  std::vector<Piece> next();

 private:
  const config::Network& network_;
  const data::Dataset& dataset_;
  Deal deal_;
  Index stride_;
  Index first_ = 0;
};

}  // namespace troupe
