#pragma once

// Imperative programs that the tests run in several ways.

#include <troupe/cells.h>
#include <troupe/trainer.h>

namespace troupe::test {

inline constexpr api::Precision kDouble = api::Precision::kFloat64;

/// The values of all parameters, one after another.
std::vector<double> all_weights(const api::Model& model);

/// Builds seeded graphs of every op. Their examples are partly alike, and read each other's values.
class RandomProgram {
 public:
  explicit RandomProgram(api::Model& model);

  /// Returns all values, the last being a loss that depends on most. If it `peeks`, it asks for
  /// some values on the way.
  std::vector<api::Expr> build(api::Graph& graph, std::uint64_t seed, bool peeks = false) const;
  /// That loss, where all of it belongs to the example that the caller has begun.
  api::Expr loss_of_example(api::Graph& graph, std::uint64_t seed) const;

 private:
  class Builder;

  api::Parameter table_;
  api::Parameter square_;
  api::Parameter wide_;
  api::Parameter bias_;
  std::vector<api::Cell> cells_;
};

/// Trains the example's Tree-LSTM, and returns its losses and then its weights.
std::vector<double> train_tree_lstm(const api::Worker& worker,
                                    const api::GraphOptions& options = {});

/// A job's ranks, and where its model's tables and one of its matrices live.
struct Spread {
  int workers = 1;
  int servers = 0;
  api::Placement table = api::Placement::kAuto;
  api::Placement dense = api::Placement::kAuto;
  api::DeviceKind device = api::DeviceKind::kCpu;
};

void run_on(const Spread& spread, const std::function<void(const api::Worker&)>& body);

/// Trains random graphs and every use of a table, and saves the model if it is given a folder.
/// Returns the weights, as the last worker reads them while the others have come to their end.
std::vector<double> train_mixture(const Spread& spread, api::Index steps,
                                  const api::TrainerOptions& options = {},
                                  api::Precision precision = kDouble,
                                  const std::filesystem::path& saved = {});

}  // namespace troupe::test
