#include "core/passes/differentiate.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/graph/op.h"
#include "core/ops/matmul.h"
#include "core/ops/merge.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"

namespace troupe {
namespace {

/// One sweep over the nodes from last to first. A loop needs no special order: the gradient that a
/// state's next value gets from the following step is a carry, opened now and closed on reaching
/// the state.
class ReverseSweep {
 public:
  explicit ReverseSweep(std::span<const Value> losses)
      : graph_(losses.front().graph()), terms_(graph_.value_count()) {
    const std::vector<bool> needed = graph_.ancestors(losses);
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      if (needed[id] && graph_.node(id).op && graph_.node(id).op->carries()) open_carry(id);
    }
    for (const Value loss : losses) {
      terms_[loss.id()].push_back(ops::constant(graph_, loss.type(), 1));
    }
    for (auto id = static_cast<NodeId>(needed.size()) - 1; id >= 0; --id) {
      if (needed[id] && graph_.node(id).op) visit(id);
    }
  }

  Value gradient(Value value) {
    std::vector<Value>& terms = terms_[value.id()];
    if (terms.empty()) return ops::constant(graph_, graph_.gradient_type(value.id()), 0);
    // Carries came first. Adding them last keeps the other sums out of the loop.
    std::ranges::reverse(terms);
    ops::fuse_weight_gradients(terms);
    ops::fuse_scatters(terms);
    Value sum = terms.front();
    for (const Value term : std::span(terms).subspan(1)) sum = ops::add(sum, term);
    terms = {sum};
    return sum;
  }

 private:
  void open_carry(NodeId id) {
    const Value carry = ops::open_carry_gradient({graph_, graph_.node(id).first_output});
    carries_.emplace(id, carry);
    terms_[graph_.inputs(id).front()].push_back(carry);
  }

  void visit(NodeId id) {
    const Graph::Node node = graph_.node(id);
    const auto carry = carries_.find(id);
    const auto output_terms = std::span(terms_).subspan(node.first_output, node.output_count);
    if (carry == carries_.end() && std::ranges::all_of(output_terms, &std::vector<Value>::empty)) {
      return;
    }
    auto& [in, out, d_out] = call_;
    for (std::vector<Value>& values : call_) values.clear();
    for (const ValueId input : graph_.inputs(id)) in.emplace_back(graph_, input);
    for (int index = 0; index < node.output_count; ++index) {
      out.emplace_back(graph_, node.first_output + index);
      d_out.push_back(gradient(out.back()));
    }
    if (carry != carries_.end()) graph_.close(carry->second, d_out.front());

    const std::vector<Value> d_in = node.op->differentiate({in, out, d_out});
    for (std::size_t index = 0; index < d_in.size(); ++index) {
      if (!d_in[index]) continue;
      if (d_in[index].type().with_kind(Kind::kDense) != in[index].type()) {
        throw Error("{}: the gradient of {} came out as {}", node.op->name(),
                    graph_.describe(in[index].type()), graph_.describe(d_in[index].type()));
      }
      terms_[in[index].id()].push_back(d_in[index]);
    }
  }

  Graph& graph_;
  std::vector<std::vector<Value>> terms_;  ///< For each value, what its gradient is the sum of.
  std::map<NodeId, Value> carries_;
  std::array<std::vector<Value>, 3> call_;  ///< Scratch that is kept from node to node.
};

}  // namespace

std::vector<Value> differentiate(std::span<const Value> losses, std::span<const Value> leaves) {
  if (losses.empty()) throw InputError("there is no loss to differentiate");
  ReverseSweep sweep(losses);
  std::vector<Value> gradients;
  for (const Value leaf : leaves) gradients.push_back(sweep.gradient(leaf));
  return gradients;
}

}  // namespace troupe
