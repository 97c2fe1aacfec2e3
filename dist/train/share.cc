#include "dist/train/share.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/tensor/ids.h"

namespace troupe {

Piece::Piece(const config::Network& network, data::Batch examples) : batch(std::move(examples)) {
  for (const config::Network::Input& input : network.inputs)
    ids.push_back(batch.fields[input.field].ids);
}

std::vector<Piece> deal_pieces(const config::Network& network, const data::Dataset& dataset,
                               std::span<const Index> examples, Deal deal,
                               std::optional<RandomKey> noise) {
  const auto cuts = data::cut_by_tokens(dataset, examples, deal.workers * deal.pieces_each);
  std::vector<Piece> pieces;
  for (Index index = deal.worker; index < std::ssize(cuts); index += deal.workers) {
    if (!cuts[index].empty())
      pieces.emplace_back(network, data::make_batch(dataset, cuts[index], noise));
  }
  return pieces;
}

Share make_share(const config::Network& network, std::vector<Piece> pieces) {
  Share share{.pieces = std::move(pieces)};
  for (int parameter = 0; parameter < network.parameters.size(); ++parameter) {
    DistinctIds distinct;
    for (std::size_t input = 0; input < network.inputs.size(); ++input) {
      if (network.inputs[input].table != parameter || !network.is_sparse(parameter)) continue;
      for (Piece& piece : share.pieces) distinct.renumber(piece.ids[input]);
    }
    share.rows.push_back(distinct.ids());
  }
  return share;
}

std::vector<Piece> Sweep::next() {
  std::vector<Index> examples(std::min(stride_, dataset_.size() - first_));
  std::iota(examples.begin(), examples.end(), std::exchange(first_, first_ + stride_));
  return deal_pieces(network_, dataset_, examples, deal_);
}

}  // namespace troupe
