#pragma once

#include <troupe/model.h>

#include <map>

#include "api/worker_state.h"
#include "core/data/encode/vocabulary.h"
#include "core/exec/executor.h"
#include "core/optim/weights.h"
#include "core/passes/trace.h"
#include "dist/shard/route.h"

namespace troupe::api::detail {

/// The implementation of a Model. A server has one too. It holds this rank's share of each
/// parameter from the declaration on, so no rank ever has all of a split one.
class ModelState : public std::enable_shared_from_this<ModelState> {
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

  [[nodiscard]] const ParameterSpec& spec(int parameter) const {
    return inventory_[parameter].spec;
  }
  [[nodiscard]] const Inventory& inventory() const { return inventory_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }

  /// Whether it is sharded or on servers. Declaring and setting it then need all workers, and
  /// reading it waits for their next roll call.
  [[nodiscard]] bool is_split(int parameter) const { return !plan_.is_replicated(parameter); }
  [[nodiscard]] RowRange rows_held_by(int rank, int parameter) const;
  /// This rank must be one of its owners.
  [[nodiscard]] const Weights& share(int parameter) const { return *weights_[parameter]; }

  /// A copy of the true values of some rows.
  Tensor read_rows(int parameter, std::span<const Index> rows);
  struct Whole {
    ConstView values;
    std::uint64_t version = 0;
  };
  /// All its true values, until the weights change. It is copied or fetched at most once.
  Whole whole(int parameter);
  std::vector<double> values(int parameter);
  void set_values(int parameter, std::span<const double> values);

  /// Changes whenever any weights do.
  [[nodiscard]] Index generation() const { return generation_; }
  void note_change() { ++generation_; }

  /// Moves the weights into a trainer's shares, which lie in `storage`, and where they stay after
  /// the trainer. The model has a trainer for as long as the result lives.
  std::shared_ptr<void> hand_over(std::span<const Loan> shares,
                                  const std::shared_ptr<void>& storage);
  /// Throws if the model has a trainer.
  void check_no_trainer(std::string_view action) const;

  data::Vocabulary& vocabulary(const std::string& name);
  [[nodiscard]] const auto& vocabularies() const { return vocabularies_; }
  void save(const Path& folder);

  // What a server is told of the workers' model, and the calls that it makes with them.

  [[nodiscard]] Json describe() const { return describe(inventory_); }
  static ModelOptions options_in(const Json& description);
  /// Adds the parameters that it does not have yet.
  void catch_up(const Json& description);
  /// A server gets the values from rank 0.
  void take_values(int parameter, std::span<const double> values);
  void write(const Path& folder);

  /// What one step leaves for the next, which then asks the system for no memory.
  struct Spares {
    Arena arena;
    std::unique_ptr<Trace> trace;
  };
  Spares& spares() { return spares_; }

 private:
  struct Copy {
    Tensor values;
    Index generation = -1;
    std::uint64_t version = 0;
  };

  [[nodiscard]] Json describe(const Inventory& inventory) const;
  [[nodiscard]] troupe::Placement placement_of(const ParameterSpec& spec) const;
  void add(std::span<const ParameterSpec> specs);
  std::shared_ptr<Weights> first_share(const ParameterSpec& spec, RowRange rows);
  void check_nothing_is_lost(const Path& folder) const;

  std::shared_ptr<WorkerState> worker_;
  RandomKey seed_;
  DType dtype_;
  troupe::Graph graph_;  ///< Of the registry's leaves, and the steps of cells.
  std::unique_ptr<ParameterRegistry> registry_ = std::make_unique<ParameterRegistry>(graph_);
  Inventory inventory_;
  Plan plan_;
  std::vector<std::shared_ptr<Weights>> weights_;  ///< Null where this rank is no owner.
  std::map<std::string, data::Vocabulary> vocabularies_;
  std::optional<SafetensorsReader> saved_;
  Path loaded_from_;
  std::map<int, Copy> copies_;
  std::weak_ptr<void> trainer_;
  Index generation_ = 0;
  Spares spares_;
};

}  // namespace troupe::api::detail
