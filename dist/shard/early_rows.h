#pragma once

// A step changes only the rows that it looks up. So of the rows that the next step wants, all
// others can travel before this one ends, and only the rest must wait for its update. The worker
// gets the same bits either way: rows travel as they are stored, and it applies the scale of lazy
// decay.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/optim/weights.h"
#include "dist/shard/route.h"

namespace troupe {

/// One task's pull from one table. All ranks take its phases in this order.
class EarlyRows {
 public:
  /// Some of a list of ids, which one rank wants of another.
  struct Share {
    int peer = 0;
    RowRange ids;
  };

  EarlyRows(const RouteContext& context, const ParameterSpec& spec);

  /// The owners tell the workers which rows come early. `wanted` are this worker's, by owner, and
  /// `asked` are of an owner's `places`, by worker.
  void choose(std::vector<Share> wanted, std::vector<Share> asked, std::span<const Index> places,
              const std::function<bool(Index place)>& will_change, comm::Round& round);
  /// `table` is null on a rank that owns none of it.
  void send_early(const Weights* table, comm::Round& round);
  /// After the update.
  void send_late(const Weights* table, comm::Round& round);
  /// Puts the true values of a worker's rows in the order in which it wanted them.
  void arrange(View rows);

 private:
  /// A bit for each row of a share.
  struct Marks {
    [[nodiscard]] bool is_early(Index row) const { return (bits[row / 8] >> row % 8 & 1) != 0; }

    std::vector<std::uint8_t> bits;
    Index early = 0;
  };

  void send(const Weights* table, bool early, comm::Round& round);
  /// Where a share's early or late rows go in `arriving_`. The early ones come first.
  View place_for(std::size_t owner, bool early);

  const RouteContext& context_;
  std::vector<Share> wanted_;
  std::vector<Share> asked_;
  std::vector<Marks> marks_wanted_;
  std::vector<Marks> marks_asked_;
  std::vector<Index> places_;
  Tensor leaving_;
  Tensor arriving_;
  double scale_ = 1;
};

}  // namespace troupe
