#pragma once

#include <span>
#include <vector>

#include "core/exec/executor.h"
#include "core/nn/search.h"
#include "core/passes/extract_step.h"
#include "core/tensor/tensor.h"

namespace troupe::nn {

/// The highest values of each row, and their columns. Ties go to the lower column.
struct TopColumns {
  std::vector<double> values;  ///< [rows, count]
  std::vector<Index> columns;  ///< [rows, count]
};

TopColumns top_columns(ConstView x, Index count, Stream& stream);

/// The likeliest `count` tokens, or all there are, after each row of scores. `sums` is scratch of
/// two columns.
Choices choose(ConstView logits, Index count, Index end_token, Tensor& sums, Stream& stream);

/// Searches with a step whose inputs are the ids of the previous token, and whose output is the
/// scores of the next. Each step gathers every state by parent.
class Decoder {
 public:
  Decoder(const StepFunction& step, Stream& stream);

  /// See Executor::bind.
  void bind(Value parameter, ConstView values, std::uint64_t version = 0) {
    executor_.bind(parameter, values, version);
  }

  /// `encoded` has run on the batch, with the step's preamble among its outputs.
  std::vector<std::vector<Hypothesis>> decode(const Executor& encoded,
                                              std::span<const SearchSource> sources,
                                              const SearchOptions& options);

 private:
  void keep_states(const Executor* encoded, Index sources);

  const StepFunction& step_;
  Stream& stream_;
  Executor executor_;
  std::vector<Tensor> states_;  ///< Of the step before, out of the arena that the next one reuses.
  Tensor sums_;  ///< For each hypothesis, the loss of the end token and the log-sum-exp.
};

}  // namespace troupe::nn
