#pragma once

#include <functional>
#include <optional>

#include "api/recording.h"

namespace troupe::api::detail {

/// A batched graph on its way to the executor. It sees of each table only the rows that it looks
/// up, as a small table, unless it also uses the whole.
class Evaluation {
 public:
  struct Use : Recording::Use {
    Value leaf;
    bool is_whole = true;
    std::vector<Index> rows;  ///< Of a table, those that the graph sees, in its order.
    ConstView values;         ///< If left empty, they are read from the model.
    std::uint64_t version = 0;
    /// Where its rows are among those that a step pulls, unless they are all of those, in order.
    std::optional<std::vector<Index>> pulled_places;
  };

  Evaluation(Recording& recording, std::unique_ptr<BatchedGraph> batched);

  [[nodiscard]] const BatchedGraph& batched() const { return *batched_; }
  [[nodiscard]] std::span<Use> uses() { return uses_; }

  /// Gives a use its values ahead of `bind`.
  void read_from_model(Use& use);
  /// Binds all but the results of earlier graphs.
  void bind(Executor& executor);
  /// What it bound, in which results may lie too.
  std::vector<Tensor> take_tensors() && { return std::move(tensors_); }

  /// Runs forward and backward from the sum of the wanted values, which it adds to `loss` unless
  /// that has no data. Each use that trains gets a gradient like its values.
  void backpropagate(View loss, const std::function<void(const Use&, ConstView)>& take_gradient);

 private:
  std::vector<Index> renumber_lookups(int leaf);

  Recording& recording_;
  ModelState& model_;
  std::unique_ptr<BatchedGraph> batched_;
  std::vector<Use> uses_;
  std::vector<Tensor> tensors_;
};

}  // namespace troupe::api::detail
