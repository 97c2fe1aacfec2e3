#pragma once

#include <string_view>
#include <vector>

#include "core/tensor/row_range.h"
#include "dist/plan/inventory.h"

namespace troupe {

/// The workers are the first ranks, and the servers the last.
struct Cluster {
  [[nodiscard]] int ranks() const { return workers + servers; }
  [[nodiscard]] bool is_worker(int rank) const { return rank < workers; }
  [[nodiscard]] std::string_view role(int rank) const {
    return is_worker(rank) ? "worker" : "server";
  }

  int workers = 1;
  int servers = 0;
};

/// Ranks in a row.
struct Owners {
  [[nodiscard]] bool contains(int rank) const { return rank >= first && rank < first + count; }

  int first = 0;
  int count = 0;
};

std::string_view name_of(Placement placement);

/// Where an owner keeps its share. From host memory or a file, hot rows are cached on the device.
enum class Residence : std::uint8_t {
  kDevice,  ///< Where it computes.
  kHost,    ///< Beside a GPU.
  kFile,
};

/// Where each parameter lives. It is the same on every rank.
struct Plan {
  [[nodiscard]] bool is_replicated(int parameter) const {
    return placements[parameter] == Placement::kReplicated;
  }
  /// Such as "sharded, in a file".
  [[nodiscard]] std::string describe(int parameter) const;
  [[nodiscard]] Owners owners(int parameter) const;
  /// Into how many the parameter is split.
  [[nodiscard]] int parts(int parameter) const {
    return is_replicated(parameter) ? 1 : owners(parameter).count;
  }

  /// What one of the owners holds: rows, or of a keyed table, buckets.
  [[nodiscard]] RowRange share_of(const Inventory& inventory, int parameter, int rank) const;

  /// The replicated dense parameters that are trained, in groups of at least `bytes`, but for the
  /// last. They run against the registry's order, which is about that of the backward pass.
  [[nodiscard]] std::vector<std::vector<int>> buckets(const Inventory& inventory,
                                                      Index bytes) const;

  Cluster cluster;
  std::vector<Placement> placements;
  std::vector<Residence> residences;
};

/// Whether the workers sum a replicated table's gradient as one dense matrix of the `distinct`
/// rows, because gathering the `gathered` rows that they have together would send more.
constexpr bool is_summed_densely(double gathered, double distinct) {
  return gathered > 2 * distinct;
}

}  // namespace troupe
