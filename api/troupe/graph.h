#pragma once

#include <troupe/model.h>

#include <array>
#include <initializer_list>
#include <map>
#include <span>

namespace troupe::api {

class Trainer;

namespace detail {
class Recording;
}  // namespace detail

/// A value of a graph: a matrix, most often of one row. It is cheap to copy, and of use for as long
/// as its graph lasts. The default one is null.
class Expr {
 public:
  Expr() = default;

  explicit operator bool() const { return graph_ != nullptr; }

  [[nodiscard]] Index rows(Where where = Where::current()) const;
  [[nodiscard]] Index width(Where where = Where::current()) const;

  // Each of these computes all that was added to the graph since a value was last asked for. A
  // value is always that of the present weights and inputs.

  /// Row after row.
  [[nodiscard]] std::vector<double> values(Where where = Where::current()) const;
  /// The only value.
  [[nodiscard]] double scalar(Where where = Where::current()) const;
  /// For each row, the column of its highest value.
  [[nodiscard]] std::vector<Index> argmax(Where where = Where::current()) const;

  /// Gives an input or a scalar input as many new values.
  void set(const std::vector<double>& values, Where where = Where::current()) const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::Recording> graph_;
  std::array<std::int32_t, 4> ref_{};
};

// NOLINTBEGIN(google-explicit-constructor): these two exist to convert arguments.

/// An argument that is an expression or a parameter. It notes the caller's line, which an operator
/// has no other way to learn. It only refers to its value, so it is no type for a variable.
class Operand {
 public:
  Operand(const Expr& expr, Where where = Where::current()) : expr_(&expr), where_(where) {}
  Operand(const Parameter& parameter, Where where = Where::current())
      : parameter_(&parameter), where_(where) {}

 private:
  friend struct detail::Access;

  const Expr* expr_ = nullptr;
  const Parameter* parameter_ = nullptr;
  Where where_;
};

/// An argument that is one id or many.
class Ids {
 public:
  Ids(Index id) : only_(id), ids_(&only_, 1) {}
  Ids(const std::vector<Index>& ids) : ids_(ids) {}
  Ids(std::vector<Index>&& ids) : own_(std::move(ids)), ids_(own_) {}
  Ids(std::initializer_list<Index> ids) : own_(ids), ids_(own_) {}
  Ids(Ids&&) = delete;

 private:
  friend struct detail::Access;

  Index only_ = 0;
  std::vector<Index> own_;
  std::span<const Index> ids_;
};

// NOLINTEND(google-explicit-constructor)

struct GraphOptions {
  bool autobatch = true;
};

struct PrintOptions {
  bool batched = true;
  bool graphviz = false;
};

/// Sums over all that a graph has computed so far. They follow from how it is batched, so a later
/// release may give other numbers.
struct GraphStatistics {
  Index nodes = 0;          ///< As they were recorded.
  Index batches = 0;        ///< Those that were run.
  Index merges = 0;         ///< Inputs of batches, other than shared weights.
  Index copied_merges = 0;  ///< Those that could not be read in place.
  double batching_seconds = 0;
};

/// The expressions of some examples. Nothing is computed until a value is asked for.
class Graph {
 public:
  /// For prediction: dropout does nothing.
  explicit Graph(const Model& model, const GraphOptions& options = {});
  /// For the trainer's next step.
  explicit Graph(const Trainer& trainer, const GraphOptions& options = {});
  Graph(Graph&&) = delete;
  ~Graph();

  /// The whole of a parameter or a table. An op with another operand also takes it directly, but
  /// not in a list.
  Expr parameter(const Parameter& parameter, Where where = Where::current());
  /// The same value, with no gradient through this use.
  Expr constant_parameter(const Parameter& parameter, Where where = Where::current());

  /// A row of the table for each id.
  Expr lookup(const Parameter& table, const Ids& ids, Where where = Where::current());
  Expr constant_lookup(const Parameter& table, const Ids& ids, Where where = Where::current());

  /// A copy of the values, as one row.
  Expr input(const std::vector<double>& values, Where where = Where::current());
  /// The same, as rows of this width.
  Expr input(const std::vector<double>& values, Index width, Where where = Where::current());
  Expr scalar_input(double value, Where where = Where::current());
  /// A row that has the values in the columns `ids`, and `fill` in the others.
  Expr sparse_input(Index width, const Ids& ids, const std::vector<double>& values, double fill = 0,
                    Where where = Where::current());
  Expr zeros(Index width, Where where = Where::current());

  /// Names the example whose nodes follow, so that its dropout is the same on whichever rank and in
  /// whichever company it is built.
  void begin_example(Index number);

  /// By name, the gradient of the sum of the elements of `loss` by each parameter, on this rank.
  std::map<std::string, std::vector<double>> gradients(const Operand& loss);

  /// All its nodes, as they would be run.
  [[nodiscard]] std::string print(const PrintOptions& options = {}) const;
  [[nodiscard]] GraphStatistics statistics() const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::Recording> state_;
};

}  // namespace troupe::api
