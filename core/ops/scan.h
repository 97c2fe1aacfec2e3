#pragma once

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Traces one step of a recurrence over a batch of sequences:
///
///     Scan scan(x.graph(), x.type().layout);
///     Value before = scan.state(width, dtype);
///     Value after = add(before, scan.step_input(x));
///     scan.set(before, after);
///     Value running_sums = scan.output(after);
///
/// A value inside the step stands for all time steps at once, in a packed layout, and any op can be
/// applied to it. Only the nodes that lie on a cycle through a state run step by step.
class Scan {
 public:
  /// Runs from the end of each sequence to its start if `reversed`.
  Scan(Graph& graph, LayoutId sequences, bool reversed = false);

  /// The current row of each sequence.
  [[nodiscard]] Value step_input(Value sequences) const;

  /// A state as it is before the step, starting from zeros.
  [[nodiscard]] Value state(Index width, DType dtype) const;
  /// A state that starts from `initial`, which has a row for each sequence.
  [[nodiscard]] Value state(Value initial) const;
  /// Gives a state its value after the step.
  void set(Value state, Value next) const;

  /// The sequences of a value of the step, in the order of the input.
  [[nodiscard]] Value output(Value step_value) const;
  /// A state after each sequence's last step. For an empty sequence, that is its initial value.
  [[nodiscard]] Value last(Value state) const;

 private:
  Graph& graph_;
  LayoutId packed_;
};

/// Moves rows from sequence order to time order, or back. Each way is the other's gradient.
struct Repack final : OpKind<Repack> {
  LayoutId to = LayoutId::kNone;  ///< The layout of the output.
  static constexpr std::tuple kAttributes{Attribute("to", &Repack::to)};

  [[nodiscard]] std::string_view name() const override { return "repack"; }
  [[nodiscard]] bool only_reorders() const override { return true; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: a row for each sequence, and the packed sequences. Zeroes the rows of those that are not
/// empty.
struct WhereEmpty final : OpKind<WhereEmpty> {
  [[nodiscard]] std::string_view name() const override { return "where_empty"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: a value at the neighbouring time step, and perhaps the initial rows. A sequence that has
/// no row in that step gets its initial row, or zeros.
struct Carry final : OpKind<Carry> {
  Direction direction = Direction::kForward;
  static constexpr std::tuple kAttributes{Attribute("direction", &Carry::direction)};

  [[nodiscard]] std::string_view name() const override { return "carry"; }
  [[nodiscard]] std::optional<Direction> carries() const override { return direction; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// The sequences that x has in time order, if it is a step input, and otherwise x.
Value before_packing(Value x);
/// The sequences in the time order of a packed layout.
Value pack(Value sequences, LayoutId packed);

/// Whether x is a state that starts from zeros.
bool starts_from_zeros(Value x);

/// The gradient of a state's next value that comes from the step after it. Graph::close gives it
/// the gradient of the state.
Value open_carry_gradient(Value state);

}  // namespace troupe::ops
