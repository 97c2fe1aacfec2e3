#include "core/model/length_limits.h"

#include <algorithm>

#include "core/data/encode/prepare.h"
#include "core/ops/convolution.h"
#include "core/ops/positions.h"

namespace troupe {

void limit_lengths(const Network& network, data::Encoding& encoding) {
  const Graph& graph = network.graph;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const auto* positions = dynamic_cast<const ops::Positions*>(graph.node(id).op.get());
    if (positions == nullptr || positions->limit == 0 || positions->wraps) continue;
    const auto [layout, stride] =
        ops::before_strides(graph, graph.type(graph.node(id).first_output).layout);
    for (const Network::Input& input : network.inputs) {
      if (input.leaf.type().layout != layout) continue;
      Index& most = encoding.fields[input.field].most_entries;
      most = std::min(most, positions->limit * stride);
    }
  }
}

void check_lengths(const data::Dataset& dataset, const data::Source& source) {
  const data::Encoding& encoding = dataset.encoding();
  for (int field = 0; field < std::ssize(encoding.fields); ++field) {
    if (dataset.longest(field) <= encoding.fields[field].most_entries) continue;
    data::prepare_in_memory({source,
                             encoding.format.get(),
                             encoding.fields,
                             encoding.vocabularies,
                             {},
                             data::Use::kScoring});
  }
}

}  // namespace troupe
