#pragma once

#include <limits>
#include <vector>

#include "core/base/dtype.h"
#include "dist/comm/round.h"

namespace troupe::comm {

/// Makes one message of all of a round's that have the same peer, at the cost of a copy. The two
/// ends need only agree on the bytes, and not on where one message ends.
class JoinedMessages {
 public:
  static constexpr Index kAnySize = std::numeric_limits<Index>::max();

  /// Messages that have more than `most_bytes` together stay apart.
  void join(Round& round, Index most_bytes);
  /// After the round's transfer.
  void deliver();

 private:
  // They keep their size from round to round, as new memory costs more than the copy.
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> incoming_;
  std::vector<Receive> pieces_;  ///< Of `incoming_`, in order.
};

}  // namespace troupe::comm
