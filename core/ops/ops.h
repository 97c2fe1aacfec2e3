#pragma once

// The operations of a graph. Each adds nodes to the graph of its operands, and throws InputError if
// their types do not fit.

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "kernels/expr/activation.h"
#include "kernels/kernels.h"

namespace troupe::ops {

// Arithmetic. A value of one fixed row stands for every row.

Value constant(Graph& graph, Type type, double value);
/// One row, as wide as `like`.
Value constant_row(Value like, double value);
/// The sum of each row, in one column.
Value sum_columns(Value x);
Value add(Value a, Value b);
Value multiply(Value a, Value b);
Value scale(Value x, double factor);
Value activate(Value x, Activation activation);
/// Such as `(1 - f) * h + f * gelu(x)`; see kernels/expr/parser.h. Here a value of one column
/// stands for every column too.
Value formula(std::string_view text, const std::function<Value(const std::string& name)>& named);
Value formula(std::string_view text, const std::map<std::string, Value>& values);

// Products. The addend is optional, and is one row or a row for each row of x.

/// x * weights + addend, with weights [in, out].
Value matmul(Value x, Value weights, Value addend = {});
/// x * transpose(weights) + addend, with weights [out, in].
Value linear(Value x, Value weights, Value addend = {});

// Shapes. Splitting copies nothing.

Value concat(std::span<const Value> parts);
std::vector<Value> split(Value x, std::span<const Index> widths);
/// For a value with a fixed number of rows.
std::vector<Value> split_rows(Value x, std::span<const Index> heights);

/// Row ids[i] of the table for each i, and side by side where there are several ids in a row. The
/// gradient of a table that is a leaf is sparse.
Value lookup(Value table, Value ids);

/// Reduces the innermost sequences to a row each. An empty one gives zeros. The sum or mean of a
/// lookup is taken straight from the table.
Value pool(Value x, PoolKind kind);
/// Repeats each row of x along its sequence in `sequences`.
Value expand(Value x, LayoutId sequences);
/// One row, the sum of all.
Value sum_rows(Value x);

/// For each query, the mean of its sequence of values, weighted by the softmax of its scores
/// against the keys. A score is query . key, or with a scorer (one row), scorer . tanh(query +
/// key). The queries are a row, or a sequence of rows, for each sequence of keys. No keys give
/// zeros.
Value attend(Value queries, Value keys, Value values, Value scorer = {});

enum class Mask : std::uint8_t { kPerRow, kPerSequence };

/// In training, zeroes a share `rate` of x and scales the rest up. An element's fate follows from
/// the seed, the step, `site`, its example, its column and, unless a sequence keeps one mask, its
/// position.
Value dropout(Value x, double rate, std::string_view site, Mask mask = Mask::kPerRow);
/// The same, where each row has an id that stands for its site, its example and its position.
Value dropout(Value x, double rate, Value row_keys);

/// Gives each row mean 0 and variance 1.
Value normalize(Value x, double epsilon);

/// Each row's exponentials, divided by their sum.
Value softmax(Value x);

/// The loss of each row. `targets` has a class for each row, or a sequence of classes, whose losses
/// are averaged. Classes that the logits have no column for are passed over. In training, a share
/// `smoothing` of the target is spread evenly over all classes.
Value softmax_cross_entropy(Value logits, Value targets, double smoothing = 0);

struct LogitsAndLoss {
  Value logits;
  Value loss;
};
/// The same for the logits linear(x, weights, bias). With more than `block` classes the loss does
/// not read the logits: it computes them a block at a time, and its gradient does so again.
LogitsAndLoss linear_cross_entropy(Value x, Value weights, Value bias, Value targets,
                                   double smoothing, Index block);

/// The ids and rows of some classes that all rows of a batch are scored against.
struct SampledClasses {
  Value ids;
  Value rows;
  Value corrections;  ///< One row, which is added to their scores.
};

/// For each row of x, its target's score and then those of the samples. A sample that is the row's
/// target is ruled out.
Value sampled_logits(Value x, Value targets, Value target_scores, const SampledClasses& samples);

/// A row of `width` for each sequence of ids, which holds their values in those columns and `fill`
/// in the others. It takes no gradient. An id that is out of range or given twice is an error.
Value sparse_input(Value ids, Value values, Index width, double fill);
/// Throws the errors of one such sequence.
void check_sparse_ids(std::span<const Index> ids, Index width);

// The gates of the built-in cells.

struct GateOptions {
  Activation cell = Activation::kTanh;  ///< Of the candidate, and of an LSTM's output.
  Activation gate = Activation::kSigmoid;
  double forget_bias = 0;
  bool candidate_second = false;  ///< An LSTM's gates lie as i, g, f, o rather than i, f, g, o.

  bool operator==(const GateOptions&) const = default;
};

struct LstmState {
  Value h;
  Value c;
};
/// `gates` is [rows, 4H], before the activations.
LstmState lstm_gates(Value gates, Value c, const GateOptions& options);
/// The cuDNN form. Both products are [rows, 3H]. Returns the new h.
Value gru_gates(Value input_product, Value state_product, Value h, const GateOptions& options);

struct ResetState {
  Value reset_h;
  Value update;
};
/// The first half of the basic form. `gates` is [rows, 2H].
ResetState gru_reset(Value gates, Value h, const GateOptions& options);
/// The second half. Returns the new h.
Value gru_blend(Value candidate, Value update, Value h, const GateOptions& options);

}  // namespace troupe::ops
