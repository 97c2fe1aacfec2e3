#pragma once

#include <troupe/graph.h>

#include "api/access.h"
#include "api/model_state.h"
#include "core/passes/autobatch.h"

namespace troupe::api::detail {

/// What stands behind a Graph: its trace, and the values that were computed so far.
class Recording {
 public:
  using Ref = Trace::Ref;

  /// What a leaf of the trace stands for.
  struct Use {
    int parameter = 0;
    bool trains = false;
  };

  /// A formula's text, once it has been read.
  struct Formula {
    std::vector<std::string> names;  ///< Of the recipe's operands.
    RecipePtr recipe;
  };

  /// `run.training` makes it a trainer's graph.
  Recording(std::shared_ptr<ModelState> model, const GraphOptions& options, RunOptions run);
  Recording(Recording&&) = delete;
  ~Recording() { close(); }

  /// The Graph is going. Expressions keep this object, so that they can tell.
  void close();

  /// The expression's graph. Throws unless it has one that is open.
  static const std::shared_ptr<Recording>& of(const Expr& expr) {
    const std::shared_ptr<Recording>& graph = Access::graph(expr);
    if (!graph || !graph->trace_) refuse(expr);
    return graph;
  }

  /// That of the first operand that is an expression.
  static const std::shared_ptr<Recording>& of(std::initializer_list<const Operand*> operands) {
    for (const Operand* operand : operands) {
      if (const Expr* expr = Access::expr_in(*operand)) return of(*expr);
    }
    throw InputError("an op on parameters alone has no graph; give it graph.parameter(...)");
  }

  /// Throws unless it is of this graph.
  Ref ref(const Expr& expr) {
    if (Access::graph(expr).get() != this) refuse(expr);
    return Access::ref(expr);
  }
  Ref ref(const Operand& operand) {
    const Expr* expr = Access::expr_in(operand);
    return expr != nullptr ? ref(*expr) : leaf(*Access::parameter_in(operand));
  }
  /// Lasts until the next call.
  std::span<const Ref> refs(std::span<const Expr> exprs);
  Ref leaf(const Parameter& parameter, bool is_constant = false);
  Ref zeros(Index width);
  Ref input(std::span<const double> values, Index width);
  void set_input(Ref input, std::span<const double> values);

  /// Until an example begins, dropout is drawn as on this rank.
  void draw_as_rank(int rank) { example_ = RandomKey().with("rank").with(rank); }
  void begin_example(Index number);
  /// The one that had begun when this was recorded. Throws if it belongs to none.
  [[nodiscard]] Index example_of(Ref ref) const;
  /// For the rows of the example's next dropout.
  std::vector<Index> draw_row_keys(Index rows);

  /// Computes it if need be. It lasts until the weights or the inputs change.
  ConstView value(Ref ref);
  /// A graph that computes these values from the start, in the best batches for all of them.
  std::unique_ptr<BatchedGraph> batch(std::span<const Ref> wanted);
  /// The same, as if their examples were the only ones. Throws if they read any other.
  std::unique_ptr<BatchedGraph> batch_alone(std::span<const Ref> wanted);

  [[nodiscard]] Trace& trace() const { return *trace_; }
  [[nodiscard]] std::map<std::string, Formula, std::less<>>& formulas() { return formulas_; }
  [[nodiscard]] ModelState& model() const { return *model_; }
  [[nodiscard]] Use use(int leaf) const { return uses_[leaf]; }
  [[nodiscard]] const RunOptions& run_options() const { return run_; }
  void set_noise(RandomKey noise) { run_.random = noise; }
  [[nodiscard]] bool autobatches() const { return autobatches_; }
  [[nodiscard]] GraphStatistics statistics() const;

 private:
  /// The results of the nodes up to some point, and all that they may lie in.
  struct Computed {
    Autobatcher batcher;
    Index generation = 0;  ///< Of the weights.
    std::vector<ConstView> blocks;
    std::vector<Arena> arenas;
    std::vector<Tensor> tensors;
  };

  struct ExampleStart {
    NodeId first_node = 0;
    Index number = 0;
  };

  [[noreturn]] static void refuse(const Expr& expr);
  std::unique_ptr<BatchedGraph> count(
      const std::function<std::unique_ptr<BatchedGraph>()>& rewrite);
  void compute_new_nodes(Computed& computed);

  std::shared_ptr<ModelState> model_;
  bool autobatches_;
  RunOptions run_;
  std::unique_ptr<Trace> trace_;  ///< Null once it is closed.
  std::vector<Ref> leaves_;       ///< For each parameter, as it trains and as a constant.
  std::vector<Use> uses_;
  std::vector<Ref> scratch_;
  std::map<std::string, Formula, std::less<>> formulas_;  ///< By text.
  std::vector<ExampleStart> starts_;
  RandomKey example_;
  Index dropouts_ = 0;  ///< In this example.
  std::unique_ptr<Computed> computed_;
  GraphStatistics statistics_;
};

/// Adds a call of any number of operands to their graph.
Expr record_list(const RecipePtr& recipe, std::span<const Expr> operands, Where where);

}  // namespace troupe::api::detail
