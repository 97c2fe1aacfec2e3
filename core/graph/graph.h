#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/graph/type.h"

namespace troupe {

class Graph;
class Op;

using NodeId = std::int32_t;
using ValueId = std::int32_t;
inline constexpr std::int32_t kAbsent = -1;

/// An output of a node. The default value is null.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Value&) const = default;

  [[nodiscard]] Graph& graph() const;
  [[nodiscard]] ValueId id() const { return id_; }
  [[nodiscard]] Type type() const;
  /// Those of its node.
  [[nodiscard]] std::vector<Value> inputs() const;

 private:
  Graph* graph_ = nullptr;
  ValueId id_ = kAbsent;
};

/// A computation in SSA form, in flat arrays. Types are inferred as each node is added. A node
/// reads only earlier values, except that a carry reads the next state of a loop, as a phi node
/// does.
class Graph {
 public:
  struct Node {
    std::shared_ptr<const Op> op;  ///< Null for a leaf.
    std::int32_t first_input = 0;
    std::int32_t input_count = 0;
    ValueId first_output = 0;
    std::int32_t output_count = 0;
  };

  Graph() = default;
  Graph(Graph&&) = delete;  // Values point to it.

  LayoutId fixed_layout(Index rows);
  LayoutId table_layout(std::string name, Index rows);
  LayoutId examples_layout();
  LayoutId nested_layout(std::string name, LayoutId parent);
  LayoutId packed_layout(LayoutId sequences, bool reversed);
  /// Of nested sequences. For a stride of 1, it is their own layout.
  LayoutId strided_layout(LayoutId sequences, Index stride);
  /// A new one on every call.
  LayoutId derived_layout(std::string name);

  /// A value that is given from outside for each run: an input or a parameter.
  Value leaf(std::string name, Type type);

  std::vector<Value> add(std::shared_ptr<const Op> op, std::span<const Value> inputs);

  /// Adds a carry, whose input 0 is left for `close` to supply. `inputs` are the others.
  Value open(std::shared_ptr<const Op> op, Type type, std::span<const Value> inputs);
  void close(Value carry, Value next);

  [[nodiscard]] NodeId node_count() const { return static_cast<NodeId>(nodes_.size()); }
  [[nodiscard]] ValueId value_count() const { return static_cast<ValueId>(types_.size()); }
  [[nodiscard]] int layout_count() const { return static_cast<int>(layouts_.size()); }

  // References and spans last until the graph next grows.
  [[nodiscard]] const Node& node(NodeId id) const { return nodes_[id]; }
  [[nodiscard]] std::span<const ValueId> inputs(NodeId id) const;
  [[nodiscard]] const LayoutInfo& layout(LayoutId id) const;

  [[nodiscard]] NodeId producer(ValueId id) const { return producers_[id]; }
  [[nodiscard]] Type type(ValueId id) const { return types_[id]; }
  /// The value's op, if it is of this class.
  template <class OpType>
  [[nodiscard]] const OpType* op_of(Value value) const {
    return dynamic_cast<const OpType*>(nodes_[producer(value.id())].op.get());
  }
  /// Whether the value is a leaf whose rows are looked up by id.
  [[nodiscard]] bool is_table(ValueId id) const;
  /// A table's is sparse.
  [[nodiscard]] Type gradient_type(ValueId id) const {
    return type(id).with_kind(is_table(id) ? Kind::kSparseRows : Kind::kDense);
  }
  /// Such a node runs on the host, before all others.
  [[nodiscard]] bool makes_ids(NodeId id) const {
    return node(id).op && !is_real(type(node(id).first_output).dtype);
  }
  [[nodiscard]] const std::string& leaf_name(ValueId id) const;

  /// For each node, whether any of the values depends on it.
  [[nodiscard]] std::vector<bool> ancestors(std::span<const Value> values) const;

  /// Such as "float32 [examples, tokens, 128]".
  [[nodiscard]] std::string describe(Type type) const;
  /// Such as "examples, tokens".
  [[nodiscard]] std::string describe(LayoutId id) const;

 private:
  LayoutId add_layout(LayoutInfo info);
  ValueId own(Value value) const;
  std::vector<Value> append(std::shared_ptr<const Op> op, std::span<const ValueId> inputs,
                            std::span<const Type> types);

  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<Type> types_;
  std::vector<NodeId> producers_;
  std::vector<LayoutInfo> layouts_;
  std::vector<std::pair<ValueId, std::string>> leaf_names_;  ///< By rising id.
};

}  // namespace troupe
