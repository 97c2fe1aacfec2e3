#pragma once

#include <troupe/ops.h>

// NOLINTBEGIN(readability-redundant-member-init): `= {}` lets a user omit a field with no warning.

namespace troupe::api {

namespace detail {
class CellProgram;
}  // namespace detail

/// docs/layers.md gives the parameters and the step of each.
enum class CellKind : std::uint8_t { kLstm, kBasicLstm, kGru, kBasicGru };

struct CellOptions {
  CellKind kind = CellKind::kLstm;
  Activation gate_activation = Activation::kSigmoid;
  Activation cell_activation = Activation::kTanh;
  double forget_bias = 1;      ///< Of the basic LSTM only.
  std::string suffix = "_l0";  ///< Ends its parameters' names, as in a config's recurrent layer.
};

/// A built-in recurrent cell, to be stepped by hand.
class Cell {
 public:
  struct State {
    Expr h;
    Expr c = {};  ///< Null for a GRU.
  };

  /// Declares its parameters, such as NAME.weight_ih_l0, or shares those that the model has.
  Cell(Model& model, const std::string& name, Index input, Index hidden,
       const CellOptions& options = {}, Where where = Where::current());

  /// Zeros.
  [[nodiscard]] State start(Graph& graph, Where where = Where::current()) const;
  [[nodiscard]] State step(const State& state, const Operand& x) const;

  /// From zeros, the h at each input. If `reverse`, the last input is read first.
  [[nodiscard]] std::vector<Expr> run(const std::vector<Expr>& inputs, bool reverse = false,
                                      Where where = Where::current()) const;

 private:
  std::shared_ptr<const detail::CellProgram> program_;
};

using NamedExprs = std::map<std::string, Expr>;

/// What a state cell's step works with. A name that does not exist is an error.
class CellStep {
 public:
  /// The current row of a step input, or a static input.
  [[nodiscard]] Expr input(const std::string& name, Where where = Where::current()) const;
  /// A state: as it was before the step, or as this step last set it.
  [[nodiscard]] Expr state(const std::string& name, Where where = Where::current()) const;
  /// A state keeps its shape. One that is not set stays as it was.
  void set(const std::string& name, const Expr& next, Where where = Where::current());
  /// Or it grows by some rows, as a cache of keys does, and this returns all that it has.
  Expr append(const std::string& name, const Expr& rows, Where where = Where::current());
  void output(const std::string& name, const Expr& value, Where where = Where::current());

 private:
  friend struct detail::Access;

  NamedExprs inputs_;
  NamedExprs states_;
  NamedExprs outputs_;
};

/// A recurrent step for one example, written once for both training and decoding.
struct StateCell {
  NamedExprs states;        ///< What each starts from.
  NamedExprs statics = {};  ///< Inputs that are the same at every step.
  std::function<void(CellStep&)> step;
};

struct Unrolled {
  NamedExprs outputs;  ///< Each step's below those of the step before.
  NamedExprs last;     ///< The states after the last step.
};

/// The training decoder. Each step input has a row for each step.
Unrolled unroll(const StateCell& cell, const NamedExprs& step_inputs,
                Where where = Where::current());

struct SearchOptions {
  /// The step inputs that follow from the token before.
  std::function<NamedExprs(Index token)> feed;
  std::string scores = "scores";  ///< The output that scores the next token, before the softmax.
  Index end_token = 0;            ///< It also stands before the first token.
  Index beam = 1;
  Index n_best = 1;
  /// A score is the log-probability over length^this, with the end token in the length.
  double length_penalty = 0;
};

struct SearchSource {
  StateCell cell;
  Index max_length = -1;  ///< It must be given. Neither limit counts the end token.
  Index min_length = 0;
};

struct Hypothesis {
  std::vector<Index> tokens;   ///< Without the end token.
  double log_probability = 0;  ///< With it.
  double score = 0;
};

/// The beam-search decoder. For each source, at most `n_best` hypotheses, the best first. All
/// sources are in one graph, and their steps are batched.
std::vector<std::vector<Hypothesis>> beam_search(const std::vector<SearchSource>& sources,
                                                 const SearchOptions& options,
                                                 Where where = Where::current());

}  // namespace troupe::api

// NOLINTEND(readability-redundant-member-init)
