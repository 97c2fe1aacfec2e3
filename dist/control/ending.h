#pragma once

#include <cstdint>
#include <string>

namespace troupe::control {

/// How an attempt at a job ended.
struct Ending {
  enum class Kind : std::uint8_t {
    kDone,
    kStopped,  ///< On request, with its state saved.
    kBadInput,
    kFailed,  ///< In a way that would only repeat, such as by diverging.
    kBroken,  ///< A rank, a link or a device was lost. Another attempt may succeed.
  };

  Kind kind{};
  std::string text;        ///< What is to be printed: the result, or the error.
  bool is_shared = false;  ///< All ranks end alike, and in order.
};

}  // namespace troupe::control
