#pragma once

#include <vector>

#include "dist/comm/round.h"
#include "kernels/device.h"

namespace troupe::comm {

/// Lets the transport carry a round's rows. Rows that are in host memory already are not copied.
class HostCopies {
 public:
  /// Adds a message in host memory for each row message. It waits for the stream if rows leave.
  HostCopies(Round& round, Stream& stream);

  /// Once the messages have arrived, queues their copies to the device.
  void deliver();

 private:
  template <class Rows>
  struct Copy {
    Rows rows;
    std::vector<std::byte> bytes;
  };

  std::span<const std::byte> copy_out(ConstView rows);

  Stream& stream_;
  std::vector<Copy<ConstView>> outgoing_;
  std::vector<Copy<View>> incoming_;
};

}  // namespace troupe::comm
