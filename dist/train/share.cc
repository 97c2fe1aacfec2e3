#include "dist/train/share.h"

#include <utility>

#include "core/ops/ops.h"
#include "core/tensor/ids.h"

namespace troupe {
namespace {

using config::Network;

std::vector<Index> ids_for(const Network& network, const Network::Input& input,
                           const data::Batch& batch, RandomKey noise) {
  const data::FieldBatch& field = batch.fields[input.field];
  switch (input.reading) {
    case Network::Reading::kPrevious:
      return field.previous;
    case Network::Reading::kZeros:
      return std::vector<Index>(field.ids.size());
    case Network::Reading::kSamples:
      return ops::draw_classes(network.graph.layout(input.ids.type().layout).rows,
                               network.output().logits.type().width, noise.with("sampled classes"));
    case Network::Reading::kIds:
      break;
  }
  return field.ids;
}

}  // namespace

std::vector<Piece> make_pieces(const Network& network, std::vector<data::Batch> batches,
                               RandomKey noise) {
  std::vector<Piece> pieces;
  for (data::Batch& batch : batches) {
    Piece piece{.batch = std::move(batch), .slot = static_cast<int>(pieces.size())};
    for (const Network::Input& input : network.inputs) {
      piece.ids.push_back(ids_for(network, input, piece.batch, noise));
    }
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

Share deduplicate(const Network& network, std::vector<Piece> pieces) {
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

}  // namespace troupe
