#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace troupe {

/// A call of the graph's builder, and how the calls of many examples become one.
struct Recipe {
  enum class Role : std::uint8_t {
    kRows,      ///< A row for each row of the result, or one that stands for all.
    kAddend,    ///< The same, but the op can take a bias as it is.
    kShared,    ///< Whole, and the same in all calls that merge, as weights are.
    kSequence,  ///< Any number of rows, as one sequence.
    kStacked,   ///< With the other operands, one below another, it is the only input.
  };

  /// What a call brings for each row of its result. It is the builder's last input.
  enum class Data : std::uint8_t {
    kNone,
    kIds,
    kLookups,  ///< Ids of rows of the first operand.
    kNumbers,  ///< As many as the first attribute says.
  };

  [[nodiscard]] Role role(std::size_t operand) const {
    return roles[std::min(operand, roles.size() - 1)];
  }

  [[nodiscard]] bool stacks() const { return !roles.empty() && roles[0] == Role::kStacked; }
  [[nodiscard]] bool has_sequences() const {
    return std::ranges::count(roles, Role::kSequence) > 0;
  }

  std::string name;
  std::vector<Role> roles;  ///< The last one holds for any further operands.
  std::function<std::vector<Value>(std::span<const Value> in, std::span<const Index> attributes)>
      build;
  Data data = Data::kNone;
  /// It costs about as much as a copy, so merging calls that read different results gains nothing.
  bool is_cheap = false;
};

using RecipePtr = std::shared_ptr<const Recipe>;

/// For an op that knows no layout of any graph. Unless it has weights, it counts as cheap.
RecipePtr recipe_of(std::shared_ptr<const Op> op, std::vector<Recipe::Role> roles);

/// The builder calls of imperative code, for autobatching to merge before they reach a Graph.
///
/// Recording a call allocates nothing of its own. Calls that can merge have one signature, which
/// the ops' own inference checks when it is first seen.
class Trace {
 public:
  /// Some rows of an output of a node.
  struct Ref {
    [[nodiscard]] Ref slice(Index first, Index count) const {
      return {node, output, static_cast<std::int32_t>(first_row + first),
              static_cast<std::int32_t>(count)};
    }

    NodeId node = kAbsent;
    std::int32_t output = 0;
    std::int32_t first_row = 0;
    std::int32_t rows = 0;
  };

  struct Call {
    std::span<const Ref> operands;
    std::span<const Index> attributes;
    std::span<const Index> ids;
    std::span<const double> numbers;
  };

  /// A value that is given from outside, and is the same for all examples.
  struct Leaf {
    std::string name;
    Index rows = 0;
    Index width = 0;
    bool is_table = false;
  };

  struct Node {
    std::int32_t signature = 0;
    std::int32_t first_operand = 0;
    std::int32_t rows = 0;  ///< Of each output.
    std::int32_t first_data = 0;
    std::int32_t port = 0;  ///< Of its first output. Each output of each signature is a port.
    /// The port from which its first output has come by cheap ops alone, or kAbsent if it is fixed.
    std::int32_t origin = kAbsent;
  };

  struct Signature {
    RecipePtr recipe;  ///< Null for a leaf.
    std::vector<Index> attributes;
    std::vector<bool> is_shared;  ///< By operand.
    int outputs = 1;
    std::int32_t port = 0;
    /// Set if it is fixed, which is to say that it follows from leaves alone. Such a value is
    /// recorded once, however many examples ask for it, so that they can share it.
    NodeId only_node = kAbsent;
    int leaf = kAbsent;
  };

  explicit Trace(DType dtype) : dtype_(dtype) { clear(); }

  Ref add_leaf(Leaf leaf);
  /// Returns the first output. If the operands do not fit, it throws InputError and adds nothing.
  Ref add(const RecipePtr& recipe, const Call& call);

  /// Forgets all nodes and keeps the memory.
  void clear();

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] NodeId node_count() const { return static_cast<NodeId>(nodes_.size()) - 1; }
  [[nodiscard]] int signature_count() const { return static_cast<int>(signatures_.size()); }

  // References and spans last until the trace next grows.
  [[nodiscard]] const Node& node(NodeId id) const { return nodes_[id]; }
  [[nodiscard]] const Signature& signature(NodeId id) const {
    return signatures_[nodes_[id].signature];
  }
  [[nodiscard]] std::span<const Ref> operands(NodeId id) const {
    return {operands_.data() + nodes_[id].first_operand,
            operands_.data() + nodes_[id + 1].first_operand};
  }
  [[nodiscard]] bool is_leaf(NodeId id) const {
    return nodes_[id].origin == kAbsent && operands(id).empty();
  }
  [[nodiscard]] const Leaf& leaf(int number) const { return leaves_[number]; }
  [[nodiscard]] Index width(Ref ref) const { return widths_[nodes_[ref.node].port + ref.output]; }

  [[nodiscard]] std::span<const Index> ids(NodeId id) const {
    return std::span(ids_).subspan(nodes_[id].first_data, nodes_[id].rows);
  }
  [[nodiscard]] std::span<const double> numbers(NodeId id) const;
  /// Gives a node that has numbers as many others.
  void set_numbers(NodeId id, std::span<const double> numbers);

 private:
  /// What a call's operands say of its node.
  struct Survey {
    [[nodiscard]] bool is_fixed() const { return origin == kAbsent; }

    Index rows = 1;
    Index origin = kAbsent;  ///< That of the newest operand that is not fixed.
  };

  [[nodiscard]] bool is_fixed(Ref ref) const { return nodes_[ref.node].origin == kAbsent; }
  [[nodiscard]] bool is_shared(Recipe::Role role, Ref operand, const Survey& survey) const;
  [[nodiscard]] Survey survey(const Recipe& recipe, const Call& call) const;
  [[noreturn]] void refuse(const Recipe& recipe, Index rows, Ref operand) const;
  /// All that decides the call's signature. It lasts until the next is made.
  std::span<const Index> make_key(const Recipe& recipe, const Call& call, const Survey& survey);
  /// The signature with this key, or kAbsent.
  [[nodiscard]] int find(std::span<const Index> key) const;
  [[nodiscard]] bool has_key(int signature, std::span<const Index> key) const;
  [[nodiscard]] std::size_t slot_of(std::span<const Index> key) const;
  [[nodiscard]] std::span<const Index> key_of(int signature) const;
  int infer(const RecipePtr& recipe, const Call& call, const Survey& survey,
            std::span<const Index> key);
  int intern(Signature signature, std::span<const Index> widths, std::span<const Index> key);
  Ref append(Node node, std::span<const Ref> operands);

  DType dtype_;
  std::vector<Node> nodes_;  ///< And one more, where the last one's operands end.
  std::vector<Ref> operands_;
  std::vector<Index> ids_;
  std::vector<double> numbers_;
  std::vector<Leaf> leaves_;

  std::vector<Signature> signatures_;
  std::vector<Index> widths_;    ///< By port.
  std::vector<int> successors_;  ///< By signature, that of the node after its latest.
  int latest_ = 0;
  std::vector<Index> room_for_key_;
  std::vector<Index> keys_;
  std::vector<std::size_t> key_offsets_;  ///< [signatures + 1]
  std::vector<int> slots_;  ///< Signatures, by open addressing; a power of two, at most half full.
};

}  // namespace troupe
