#pragma once

#include <troupe/model.h>

#include <map>

#include "api/worker_state.h"
#include "core/data/encode/vocabulary.h"
#include "core/exec/executor.h"
#include "core/optim/weights.h"
#include "core/passes/trace.h"

namespace troupe::api::detail {

/// What stands behind a Model.
class ModelState {
 public:
  ModelState(std::shared_ptr<WorkerState> worker, const ModelOptions& options);

  [[nodiscard]] WorkerState& worker() const { return *worker_; }
  [[nodiscard]] const std::shared_ptr<WorkerState>& shared_worker() const { return worker_; }
  [[nodiscard]] Stream& stream() const { return worker_->stream(); }
  [[nodiscard]] RandomKey seed() const { return seed_; }
  [[nodiscard]] DType dtype() const { return dtype_; }

  /// Lets `declare` add to the registry, and gives what it adds their first values.
  void declare(const std::function<void(ParameterRegistry&)>& declare);
  [[nodiscard]] const ParameterRegistry& registry() const { return *registry_; }
  [[nodiscard]] int size() const { return static_cast<int>(weights_.size()); }

  /// All rows of a parameter.
  [[nodiscard]] const Weights& weights(int parameter) const { return *weights_[parameter]; }
  /// A copy of the true values of some rows.
  [[nodiscard]] Tensor read_rows(int parameter, std::span<const Index> rows) const;
  struct Whole {
    ConstView values;
    std::uint64_t version = 0;
  };
  /// All its true values, until the weights change. Lazy decay costs one copy, however often asked.
  Whole whole(int parameter);
  [[nodiscard]] std::vector<double> values(int parameter) const;
  void set_values(int parameter, std::span<const double> values);

  /// Changes whenever any weights do.
  [[nodiscard]] Index generation() const { return generation_; }
  void note_change() { ++generation_; }

  /// Moves a parameter's weights into a trainer's share, where they stay after the trainer.
  void hand_over(int parameter, std::shared_ptr<Weights> share, std::weak_ptr<void> trainer);
  /// Throws if the model has a trainer.
  void check_no_trainer(std::string_view action) const;

  data::Vocabulary& vocabulary(const std::string& name);
  [[nodiscard]] const auto& vocabularies() const { return vocabularies_; }
  void save(const Path& folder) const;

  /// What one step leaves for the next, which then asks the system for no memory.
  struct Spares {
    Arena arena;
    std::unique_ptr<Trace> trace;
  };
  Spares& spares() { return spares_; }

 private:
  struct Copy {
    Tensor values;
    std::uint64_t of_version = 0;
  };

  void check_nothing_is_lost(const Path& folder) const;

  std::shared_ptr<WorkerState> worker_;
  RandomKey seed_;
  DType dtype_;
  troupe::Graph graph_;  ///< Of the registry's leaves, and the steps of cells.
  std::unique_ptr<ParameterRegistry> registry_ = std::make_unique<ParameterRegistry>(graph_);
  std::vector<std::shared_ptr<Weights>> weights_;
  std::map<std::string, data::Vocabulary> vocabularies_;
  std::optional<SafetensorsReader> saved_;
  Path loaded_from_;
  std::map<int, Copy> copies_;
  std::weak_ptr<void> trainer_;
  Index generation_ = 0;
  Spares spares_;
};

/// first, first + 1, ...
std::vector<Index> count_up(Index count, Index first = 0);

}  // namespace troupe::api::detail
