#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/seconds.h"
#include "kernels/view.h"

namespace troupe {

class Stream;

/// One device's end of direct links to the devices of other ranks. Its operations are queued on a
/// stream, like kernels. One thread at a time issues them, in an order that the ranks share.
///
/// If an operation fails or is late, every wait for a stream of the device throws from then on.
class Fabric {
 public:
  /// How long the host may be kept waiting by an operation.
  struct Patience {
    Seconds timeout{};
    std::string awaited;  ///< Such as "rank 1, over the gradients".
  };

  template <class Rows>
  struct Message {
    int peer = 0;
    Rows rows;  ///< With no gaps, and not empty.
  };

  /// Those between two ranks match in order.
  struct Messages {
    std::vector<Message<ConstView>> sends;
    std::vector<Message<View>> receives;
  };

  virtual ~Fabric() = default;

  /// Such as "NCCL 2.28.9".
  [[nodiscard]] virtual std::string description() const = 0;
  /// The same in every process that uses the device. A device can join for one rank only.
  [[nodiscard]] virtual std::string device_name() const = 0;

  /// One rank makes it, and hands it to all that will join.
  virtual std::string invite() = 0;
  /// Returns when all `size` ranks have joined.
  virtual void join(std::string_view invitation, int rank, int size, const Patience& patience) = 0;

  /// Only the ranks that have messages take part.
  virtual void exchange(const Messages& messages, Stream& stream, const Patience& patience) = 0;
  /// Sums over all ranks, in an order of the fabric's choice. All get the same bits.
  virtual void allreduce(View values, Stream& stream, const Patience& patience) = 0;
};

}  // namespace troupe
