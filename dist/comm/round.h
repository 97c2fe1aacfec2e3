#pragma once

#include <span>
#include <vector>

#include "dist/comm/transport.h"
#include "kernels/view.h"

namespace troupe::comm {

/// Messages that travel together, so that they wait for the network once. Both ends of a message
/// know its size and have it in the same round, and those between two ranks match in the order in
/// which they were added. Empty messages, and a rank's messages to itself, are dropped.
struct Round {
  template <class Rows>
  struct RowMessage {
    int peer = 0;
    Rows rows;               ///< In device memory, with no gaps.
    bool is_narrow = false;  ///< See NarrowRows.
  };

  template <class T>
  void send(int peer, std::span<T> values) {
    sends.push_back({peer, std::as_bytes(values)});
  }
  template <class T>
  void receive(int peer, std::span<T> values) {
    receives.push_back({peer, std::as_writable_bytes(values)});
  }

  void send(int peer, ConstView rows, bool is_narrow = false) {
    row_sends.push_back({peer, rows, is_narrow});
  }
  void receive(int peer, View rows, bool is_narrow = false) {
    row_receives.push_back({peer, rows, is_narrow});
  }

  std::vector<Send> sends;
  std::vector<Receive> receives;
  std::vector<RowMessage<ConstView>> row_sends;
  std::vector<RowMessage<View>> row_receives;
};

}  // namespace troupe::comm
