#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/export/onnx_padding.h"
#include "core/passes/hoist.h"

namespace troupe::onnx {

/// Turns values of a graph into ONNX tensors, each when it is first asked for.
///
/// Real values become matrices and ids become vectors, with padded rows (onnx_padding.h). A value
/// in time order has the same rows as its sequences, so the nodes of a step that `hoist` keeps out
/// of the loop need no special care. A loop becomes an LSTM or GRU node if it is one, and else a
/// Scan.
class Lowering {
 public:
  /// Computes a value that follows from the parameters alone, row after row.
  using Evaluate = std::function<std::vector<float>(Value)>;

  /// Only `outputs` and what they need can be asked for.
  Lowering(Graph& graph, std::span<const Value> outputs, OnnxGraph& onnx, Evaluate evaluate);

  // The leaves, the nested layouts and the number of examples must be given before they are needed.

  void bind(Value value, Name name) { names_.emplace(value.id(), std::move(name)); }
  void bind_level(LayoutId layout, Level level) { levels_.emplace(layout, std::move(level)); }
  void bind_batch_size(Name size) { batch_size_ = std::move(size); }

  /// Throws InputError, which names the op, if one has no lowering.
  Name operator()(Value value);
  /// Sequences as [N, T, width], in the outermost graph.
  Name unfolded(Value sequences);
  /// The rows that a state starts from, in the outermost graph.
  Name start_of(Value state);
  /// A state's next value after the last step of each sequence, if its loop gives that directly. It
  /// may be anything for an empty sequence.
  std::optional<Name> last_of(Value next);

  [[nodiscard]] bool has_level(LayoutId layout) const { return levels_.contains(layout); }
  /// Of a nested or packed layout.
  [[nodiscard]] const Level& level(LayoutId layout) const;
  /// The number of rows, as a vector of one number.
  Name rows(LayoutId layout);

  [[nodiscard]] std::vector<float> evaluate(Value value) const { return root().evaluate_(value); }

  /// Where nodes go now: the outermost graph, or the body of a Scan.
  [[nodiscard]] OnnxGraph& onnx() const { return onnx_; }
  /// For work that is the same in every step of a loop.
  [[nodiscard]] OnnxGraph& outermost() const { return root().onnx_; }

 private:
  /// For the body of a Scan.
  Lowering(Lowering& outside, const Block& loop, OnnxGraph& body);

  [[nodiscard]] const Lowering& root() const { return outside_ == nullptr ? *this : *outside_; }
  Lowering& root() { return outside_ == nullptr ? *this : *outside_; }
  /// The loop that computes the value, or null.
  [[nodiscard]] const Block* loop_of(Value value) const;

  void lower_node(Value value);
  void lower_as_cell(const Block& loop);
  void lower_as_scan(const Block& loop);
  Name scan_over(const Name& sequences, ElementType type, Index width);

  Graph& graph_;
  OnnxGraph& onnx_;
  std::map<ValueId, Name> names_;

  // Of the outermost graph.
  Evaluate evaluate_;
  std::vector<Block> blocks_;
  std::map<NodeId, const Block*> loops_;
  std::vector<bool> leaves_its_loop_;  ///< By value: whether anything outside its loop reads it.
  std::map<ValueId, Name> lasts_;
  mutable std::map<LayoutId, Level> levels_;  ///< A strided one is made when it is asked for.
  Name batch_size_;

  // Of a body.
  Lowering* outside_ = nullptr;
  const Block* loop_ = nullptr;
  Names scanned_;  ///< The sequences that the Scan goes through, each [T, N, width].
};

}  // namespace troupe::onnx
