#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/dtype.h"

namespace troupe::cuda {

/// The terms of a scatter, grouped by the row that they are added to, each group in their order.
/// The host has the ids anyway, and counts them faster than a GPU could launch a sort.
struct TermGroups {
  /// A group of more is heavy. A frequent word has a large share of all terms.
  static constexpr Index kMostLightTerms = 32;

  /// Term i goes to rows[i]. It is row i of the source, or with `bags`, the row of its bag. With
  /// `has_all_rows`, each of the `row_count` rows has a group, if an empty one.
  void fill(std::span<const Index> rows, std::span<const Index> bags, Index row_count,
            bool has_all_rows);

  std::vector<std::uint32_t> starts;   ///< [groups + 1], in `sources`.
  std::vector<std::uint32_t> sources;  ///< [terms]
  std::vector<std::uint32_t> heavy;    ///< The numbers of those groups.
  std::vector<Index> targets;          ///< The row of each group. Empty if that is its number.
};

}  // namespace troupe::cuda
