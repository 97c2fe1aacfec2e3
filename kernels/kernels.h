#pragma once

// The arguments of every kernel. Views and pointers are in device memory. Any size may be zero. A
// kernel's result is the same to the bit whatever the number of threads.

#include <cstdint>
#include <span>
#include <string_view>

#include "core/base/random.h"
#include "kernels/update_rule.h"
#include "kernels/view.h"

namespace troupe {

namespace expr {
struct Function;
}

enum class PoolKind : std::uint8_t { kSum, kMean, kMax, kFirst, kLast };

namespace kernels {

/// Applies a function to each element. The outputs have one shape. An input has it too, or is one
/// column, which stands for all. A function's only output may be one of its inputs.
struct Elementwise {
  static constexpr std::string_view kName = "elementwise";
  const expr::Function* function = nullptr;
  std::span<const ConstView> inputs;  ///< On the host, as are the outputs' views.
  std::span<const View> outputs;
};

/// out = factor * x + addend, which is all that moving and summing whole matrices takes. Without x
/// it is the factor. `out` may be either operand.
struct ScaleAdd {
  static constexpr std::string_view kName = "scale_add";
  ConstView x;
  double factor = 1;
  ConstView addend;  ///< It may be without data.
  View out;
  const double* only_if_skipped = nullptr;  ///< A ClipFactor. Unless that is 0, nothing is done.
};

inline ScaleAdd fill(View out, double value) { return {.factor = value, .out = out}; }
inline ScaleAdd scale(ConstView x, double factor, View out) { return {x, factor, {}, out}; }
inline ScaleAdd copy(ConstView x, View out) { return scale(x, 1, out); }
inline ScaleAdd add(ConstView a, ConstView b, View out) { return {a, 1, b, out}; }

/// out = a * b + addend. On the CPU, a row of `out` does not depend on how many other rows there
/// are. cuBLAS chooses its order of summation by the shapes.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  ConstView a;  ///< [m, k], or [k, m] if transposed.
  bool transpose_a = false;
  ConstView b;  ///< [k, n], or [n, k] if transposed.
  bool transpose_b = false;
  ConstView addend;  ///< [m, n], or without data.
  View out;          ///< [m, n]
  /// If not 0, a promise that `b` holds the same values whenever it comes with this version, which
  /// lets the back end keep it in the form that multiplies fastest.
  std::uint64_t b_version = 0;
};

/// out[i] = scale * source[rows[i]], or zeros where rows[i] is negative. A scale of 1 keeps every
/// bit of a finite value, as ScatterRows does.
struct GatherRows {
  static constexpr std::string_view kName = "gather_rows";
  ConstView source;
  const Index* rows = nullptr;  ///< [out.rows]
  View out;
  double scale = 1;
  const double* only_if_skipped = nullptr;  ///< As in ScaleAdd.
};

/// out[rows[i]] = source[i].
struct ScatterRows {
  static constexpr std::string_view kName = "scatter_rows";
  ConstView source;
  const Index* rows = nullptr;  ///< [source.rows] and distinct.
  View out;
};

/// out[rows[i]] += source[i], in order of i. A GPU deals a row of over 32 terms to 16 running sums.
/// Either way, a row's sum depends on its own terms alone.
struct ScatterAddRows {
  static constexpr std::string_view kName = "scatter_add_rows";
  ConstView source;
  std::span<const Index> rows;  ///< [source.rows], on the host, which groups them for a GPU.
  View out;
  bool overwrites = false;  ///< All of `out` counts as zeros.
};

/// out[i] is the sum, in order, of the rows at addresses offsets[i] .. offsets[i + 1], which may
/// lie in any matrices. A row without terms is zeros.
struct MergeRows {
  static constexpr std::string_view kName = "merge_rows";
  const std::byte* const* addresses = nullptr;
  const Index* offsets = nullptr;  ///< [out.rows + 1]
  View out;
};

/// Reduces rows offsets[s] .. offsets[s + 1] of x to row s. An empty segment gives zeros.
struct Pool {
  static constexpr std::string_view kName = "pool";
  PoolKind kind{};
  ConstView x;
  const Index* offsets = nullptr;  ///< [out.rows + 1]
  View out;
};

struct PoolGradient {
  static constexpr std::string_view kName = "pool_gradient";
  PoolKind kind{};
  ConstView d_pooled;
  ConstView x;       ///< Read for max only.
  ConstView pooled;  ///< Read for max only.
  const Index* offsets = nullptr;
  View d_x;
};

/// Sequences of rows of a table, each reduced to its sum or its mean.
struct Bags {
  PoolKind kind{};
  Index size = 0;                  ///< Of all bags together.
  const Index* rows = nullptr;     ///< [size]
  const Index* offsets = nullptr;  ///< [bags + 1]
};

/// GatherRows and then Pool, without the rows in between.
struct PooledLookup {
  static constexpr std::string_view kName = "pooled_lookup";
  ConstView table;
  Bags bags;
  View out;
};

/// PoolGradient and then a ScatterAddRows that overwrites, without the rows in between.
struct PooledLookupGradient {
  static constexpr std::string_view kName = "pooled_lookup_gradient";
  ConstView d_pooled;
  PoolKind kind{};
  std::span<const Index> rows;  ///< On the host, as are the offsets. See Bags.
  std::span<const Index> offsets;
  View d_table;
};

/// Zeroes a share `rate` of the elements and scales the others up. The mask of an element follows
/// from `key`, the key of its row, and its column.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  ConstView x;
  double rate = 0;
  RandomKey key;
  const RandomKey* row_keys = nullptr;  ///< [x.rows]
  View out;
};

/// Gives each row mean 0 and variance 1.
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  ConstView x;
  double epsilon = 0;
  View out;
  View inverse_deviation;  ///< [rows, 1]
};

struct NormalizeGradient {
  static constexpr std::string_view kName = "normalize_gradient";
  ConstView d_out;
  ConstView out;
  ConstView inverse_deviation;
  View d_x;
};

/// Each row's exponentials, divided by their sum.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  ConstView x;
  View out;
};

/// The right classes of each row. Those from `class_count` on are passed over.
struct Targets {
  const Index* classes = nullptr;
  const Index* offsets = nullptr;  ///< [rows + 1], or null for one class a row.
  Index class_count = 0;
  double smoothing = 0;  ///< The share of the probability that is spread evenly over all classes.
};

/// loss[r] is the mean of -log softmax(logits[r]) over the row's targets, or 0 without any. The
/// classes may come in blocks, in order; both outputs then hold partial sums until the last.
struct SoftmaxLoss {
  static constexpr std::string_view kName = "softmax_loss";
  ConstView logits;
  Index first_class = 0;
  Targets targets;
  View loss;         ///< [rows, 1]
  View log_sum_exp;  ///< [rows, 1]
};

struct SoftmaxLossGradient {
  static constexpr std::string_view kName = "softmax_loss_gradient";
  ConstView d_loss;
  ConstView logits;
  Index first_class = 0;
  ConstView log_sum_exp;
  Targets targets;
  View d_logits;  ///< It may be the logits.
};

/// The k highest of each row, the highest first. Ties go to the lower column, and NaN is lowest.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  ConstView x;
  View values;   ///< [rows, k], with k from 1 to x.cols.
  View columns;  ///< [rows, k] int64
};

/// Adds to each row's count the classes that rank before its target: those that score higher, or
/// the same with a lower number. The classes may come in blocks. A NaN on either side counts.
struct CountAhead {
  static constexpr std::string_view kName = "count_ahead";
  ConstView logits;
  Index first_class = 0;
  ConstView target_scores;        ///< [rows, 1]
  const Index* lower = nullptr;   ///< [rows] The classes below this have a lower number.
  const Index* higher = nullptr;  ///< [rows] Those from this on have a higher one.
  View counts;                    ///< [rows, 1] float64
};

/// Each query attends to one sequence of keys and values. A score is query . key, or with a scorer,
/// scorer . tanh(query + key).
struct AttentionInputs {
  ConstView queries;
  ConstView keys;
  ConstView values;
  ConstView scorer;  ///< One row, or without data.
  Index sequences = 0;
  const Index* offsets = nullptr;  ///< [sequences + 1]
  const Index* owners = nullptr;   ///< The sequence of each query, or null for 0, 1, 2, ...
  Index longest = 0;               ///< No sequence has more keys.

  [[nodiscard]] constexpr Index owner_of(Index query) const {
    return owners == nullptr ? query : owners[query];
  }
};

/// The values' mean, weighted by the softmax of the scores. An empty sequence gives zeros.
struct Attention {
  static constexpr std::string_view kName = "attention";
  AttentionInputs in;
  View out;
};

struct AttentionQueryGradient {
  static constexpr std::string_view kName = "attention_query_gradient";
  AttentionInputs in;
  ConstView d_out;
  ConstView out;
  View d_queries;
  View d_scorer;  ///< Each query's term of it, if there is a scorer.
};

struct AttentionMemoryGradient {
  static constexpr std::string_view kName = "attention_memory_gradient";
  AttentionInputs in;
  ConstView d_out;
  ConstView out;
  View d_keys;
  View d_values;
  std::span<const Index> owners;  ///< Those of the inputs, on the host.
};

/// total += the sum of the elements of some matrices of one dtype, or of their squares.
struct AddUp {
  static constexpr std::string_view kName = "add_up";
  std::span<const ConstView> matrices;  ///< On the host.
  View total;                           ///< [1, 1] float64
  bool squares = false;
};

/// One optimizer step on some or all rows of a parameter.
struct Update {
  static constexpr std::string_view kName = "update";
  UpdateRule rule{};
  UpdateFactors factors;
  ConstView gradient;
  const Index* rows = nullptr;  ///< [gradient.rows] and distinct, or null for rows 0, 1, 2, ...
  View weights;
  View first_moment;   ///< Like the weights, for momentum and Adam.
  View second_moment;  ///< Like the weights for Adagrad and Adam; one column for row Adagrad.
  /// If set, a ClipFactor that takes the place of the factors' gradient_scale. At 0, nothing is
  /// done.
  const double* clip_factor = nullptr;
  bool are_weights_gathered =
      false;  ///< They have the gradient's rows, and `rows` is the moments'.
};

}  // namespace kernels
}  // namespace troupe
