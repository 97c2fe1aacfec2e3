#include "core/passes/simplify.h"

#include <vector>

#include "core/graph/op.h"

namespace troupe {
namespace {

/// Adds every needed node again, in order, so that each still reads only earlier values.
class Simplifier {
 public:
  explicit Simplifier(std::span<const Value> values)
      : graph_(values.front().graph()), new_forms_(graph_.value_count()) {
    const std::vector<bool> needed = graph_.ancestors(values);
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      if (needed[id]) visit(id);
    }
    for (const NodeId id : carries_) {
      graph_.close(new_form(graph_.node(id).first_output), new_form(graph_.inputs(id).front()));
    }
  }

  [[nodiscard]] Value new_form(ValueId id) const { return new_forms_[id]; }

 private:
  void visit(NodeId id) {
    const Graph::Node node = graph_.node(id);
    Value& first = new_forms_[node.first_output];
    if (!node.op) {
      first = {graph_, node.first_output};
      return;
    }
    std::vector<Value> inputs;
    for (const ValueId input : graph_.inputs(id)) inputs.push_back(new_form(input));
    if (node.op->carries()) {
      carries_.push_back(id);
      first = graph_.open(node.op, graph_.type(node.first_output), std::span(inputs).subspan(1));
      return;
    }
    first = node.op->simplify(inputs);
    if (!first) std::ranges::copy(graph_.add(node.op, inputs), &first);
  }

  Graph& graph_;
  std::vector<Value> new_forms_;  ///< By value.
  std::vector<NodeId> carries_;
};

}  // namespace

void simplify(std::span<Value* const> values) {
  std::vector<Value> wanted;
  for (const Value* value : values) {
    if (*value) wanted.push_back(*value);
  }
  if (wanted.empty()) return;
  const Simplifier simplifier(wanted);
  for (Value* value : values) {
    if (*value) *value = simplifier.new_form(value->id());
  }
}

}  // namespace troupe
