#include "core/passes/recompute.h"

#include <algorithm>
#include <vector>

#include "core/ops/fence.h"

namespace troupe {
namespace {

/// Adds the backward pass again, in order, with the copies before their first readers.
class Recomputer {
 public:
  using Role = ops::Fence::Role;

  Recomputer(Graph& graph, NodeId first_backward)
      : graph_(graph),
        first_backward_(first_backward),
        is_inside_(graph.node_count()),
        new_forms_(graph.value_count()) {
    for (NodeId id = 0; id < first_backward; ++id) is_inside_[id] = lies_inside(id);
  }

  [[nodiscard]] bool has_work() const { return std::ranges::count(is_inside_, true) > 0; }

  void rewrite(std::span<Value> gradients) {
    const std::vector<bool> needed = graph_.ancestors(gradients);
    std::vector<NodeId> carries;
    for (NodeId id = first_backward_; id < std::ssize(needed); ++id) {
      if (!needed[id]) continue;
      add_again(id);
      if (graph_.node(id).op->carries()) carries.push_back(id);
    }
    for (const NodeId id : carries) {
      graph_.close(new_forms_[graph_.node(id).first_output], new_forms_[graph_.inputs(id).front()]);
    }
    for (Value& gradient : gradients) gradient = new_forms_[gradient.id()];
  }

 private:
  [[nodiscard]] const ops::Fence* fence_of(NodeId id) const {
    return dynamic_cast<const ops::Fence*>(graph_.node(id).op.get());
  }

  /// A recurrent step keeps its values, and reads those of the forward pass.
  [[nodiscard]] bool is_in_a_step(NodeId id) const {
    const LayoutId layout = graph_.type(graph_.node(id).first_output).layout;
    return graph_.layout(layout).origin == LayoutInfo::Origin::kPacked;
  }

  [[nodiscard]] bool lies_inside(NodeId id) const {
    if (is_in_a_step(id) || graph_.makes_ids(id)) return false;
    if (const ops::Fence* fence = fence_of(id)) return fence->role == Role::kOpens;
    return std::ranges::any_of(graph_.inputs(id),
                               [&](ValueId input) { return is_inside_[graph_.producer(input)]; });
  }

  [[nodiscard]] std::vector<ValueId> inputs_of(NodeId id) const {
    return {graph_.inputs(id).begin(), graph_.inputs(id).end()};
  }

  void add_again(NodeId id) {
    const Graph::Node node = graph_.node(id);
    const std::vector<ValueId> inputs = inputs_of(id);
    const auto is_backward = [&](ValueId input) {
      return graph_.producer(input) >= first_backward_;
    };
    const auto gradient = std::ranges::find_if(inputs, is_backward);
    const bool reads_copies = gradient != inputs.end() && !is_in_a_step(id);
    std::vector<Value> operands;
    for (const ValueId input : inputs) {
      if (is_backward(input)) {
        operands.push_back(new_forms_[input]);
      } else {
        operands.push_back(reads_copies ? copy_of(input, new_forms_[*gradient])
                                        : Value(graph_, input));
      }
    }
    Value& first = new_forms_[node.first_output];
    if (node.op->carries()) {
      first = graph_.open(node.op, graph_.type(node.first_output), std::span(operands).subspan(1));
    } else {
      std::ranges::copy(graph_.add(node.op, operands), &first);
    }
  }

  /// Of a forward value. It waits for `gradient`, or a GPU would compute it with the original.
  Value copy_of(ValueId value, Value gradient) {
    const NodeId id = graph_.producer(value);
    if (!is_inside_[id]) return {graph_, value};
    if (new_forms_[value]) return new_forms_[value];
    if (fence_of(id) != nullptr) {
      return new_forms_[value] = apply<ops::Fence>({Value(graph_, value), gradient}, Role::kWaits);
    }
    std::vector<Value> operands;
    for (const ValueId input : inputs_of(id)) operands.push_back(copy_of(input, gradient));
    const Graph::Node node = graph_.node(id);
    std::ranges::copy(graph_.add(node.op, operands), &new_forms_[node.first_output]);
    return new_forms_[value];
  }

  Graph& graph_;
  NodeId first_backward_;
  std::vector<bool> is_inside_;   ///< By node.
  std::vector<Value> new_forms_;  ///< By value.
};

}  // namespace

void recompute(std::span<Value> gradients, NodeId first_backward) {
  if (gradients.empty()) return;
  Recomputer recomputer(gradients.front().graph(), first_backward);
  if (recomputer.has_work()) recomputer.rewrite(gradients);
}

}  // namespace troupe
