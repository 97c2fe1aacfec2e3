#include "core/model/cost.h"

#include "core/ops/convolution.h"
#include "core/ops/matmul.h"
#include "core/ops/multi_head.h"

namespace troupe {
namespace {

/// The rows of a layout for each token. All fields of an example are taken to be equally long.
double rows_per_token(const Graph& graph, LayoutId id) {
  const LayoutInfo& layout = graph.layout(id);
  if (layout.unpacked != LayoutId::kNone) return rows_per_token(graph, layout.unpacked);
  return layout.depth > 0 ? 1 / static_cast<double>(ops::before_strides(graph, id).second) : 0;
}

}  // namespace

data::AttentionCost cost_of_attention(const Network& network) {
  const Graph& graph = network.graph;
  std::vector<Value> losses;
  for (const auto& head : network.heads) losses.push_back(head->training_loss);
  const std::vector<bool> is_run = graph.ancestors(losses);
  // Multiply-adds of the forward pass.
  double of_a_token = 0;
  data::AttentionCost cost;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Op* op = graph.node(id).op.get();
    if (!is_run[id] || op == nullptr) continue;
    const Type out = graph.type(graph.node(id).first_output);
    const double outputs = rows_per_token(graph, out.layout) * static_cast<double>(out.width);
    if (dynamic_cast<const ops::MatMul*>(op) != nullptr) {
      of_a_token += outputs * static_cast<double>(graph.type(graph.inputs(id)[0]).width);
    }
    const auto* attention = dynamic_cast<const ops::MultiHeadAttention*>(op);
    // Within words, the pairs are few for each token.
    if (attention == nullptr || graph.layout(out.layout).depth > 1) continue;
    const AttentionPattern& pattern = attention->pattern;
    const Index most_keys = pattern.segment > 0 ? pattern.segment : 2 * pattern.before();
    cost.most_keys = std::max(cost.most_keys, most_keys);
    const double keys = rows_per_token(graph, graph.type(graph.inputs(id)[1]).layout);
    cost.of_a_pair += outputs * keys * (pattern.causal ? 1 : 2);
  }
  if (cost.of_a_pair > 0) cost.of_a_pair /= of_a_token;
  return cost;
}

}  // namespace troupe
