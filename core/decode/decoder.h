#pragma once

#include <span>
#include <vector>

#include "core/decode/caches.h"
#include "core/decode/search.h"
#include "core/exec/executor.h"
#include "core/passes/extract_step.h"
#include "core/tensor/tensor.h"

namespace troupe::decode {

/// Searches with a step whose inputs are the ids of the previous token, and whose output is the
/// scores of the next. Each step gathers every state by parent, and adds to the caches.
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
  Caches caches_;
  std::vector<Tensor> states_;  ///< Of the step before, out of the arena that the next one reuses.
};

}  // namespace troupe::decode
