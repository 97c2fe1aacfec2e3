#pragma once

#include <map>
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
  struct Copy {
    View rows;
    std::vector<std::byte> bytes;
  };

  std::span<const std::byte> copy_out(ConstView rows);

  Stream& stream_;
  std::map<std::pair<const std::byte*, Index>, std::vector<std::byte>> outgoing_;
  std::vector<Copy> incoming_;
};

}  // namespace troupe::comm
