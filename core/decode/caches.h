#pragma once

#include <span>
#include <vector>

#include "core/exec/executor.h"
#include "core/passes/extract_step.h"
#include "core/tensor/tensor.h"

namespace troupe::decode {

/// What a step reads of all earlier steps, such as attention's keys and values. A row is written
/// once and never moved: the hypotheses that descend from it share it, and each holds only the
/// numbers of its ancestors' rows.
class Caches {
 public:
  Caches(const StepFunction& step, Stream& stream) : step_(step), stream_(stream) {}

  /// Starts a search, and keeps the memory.
  void clear();

  /// Binds the caches, the ancestors and the positions. See Frontier for `parents`.
  void bind(Executor& executor, const LayoutPtr& hypotheses, std::span<const Index> parents);
  /// Adds the rows of the step that has just run.
  void append(const Executor& executor);

 private:
  void make_room(Index rows);

  const StepFunction& step_;
  Stream& stream_;
  std::vector<Tensor> tensors_;
  Index capacity_ = 0;
  Index rows_ = 0;
  Index first_of_last_step_ = 0;
  Index steps_ = 0;
  std::vector<Index> ancestors_;  ///< [hypotheses, steps]
  std::vector<Index> positions_;
};

}  // namespace troupe::decode
