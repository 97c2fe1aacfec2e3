#pragma once

#include <cstdint>
#include <string>

namespace troupe::control {

/// How far an attempt at a job has got.
enum class Stage : std::uint8_t {
  kStarting,
  kJoined,    ///< All ranks have read their input and found it good.
  kTraining,  ///< The run's folder is the job's own.
};

/// How an attempt at a job ended.
struct Ending {
  enum class Kind : std::uint8_t {
    kDone,
    kStopped,  ///< On request, with its state saved.
    kBadInput,
    kWouldRepeat,  ///< It failed in a way that another attempt would too, as by diverging.
    kBroken,       ///< A rank, a link or a device was lost. Another attempt may succeed.
  };

  Kind kind{};
  std::string text;          ///< What is to be printed: the result, or the error.
  bool is_shared = false;    ///< All ranks end alike, and in order.
  bool is_reported = false;  ///< A rank told the coordinator, which did not have to find out.
};

constexpr int exit_status(Ending::Kind kind) {
  if (kind == Ending::Kind::kDone) return 0;
  if (kind == Ending::Kind::kStopped) return 75;  // EX_TEMPFAIL
  return kind == Ending::Kind::kBadInput ? 2 : 1;
}

}  // namespace troupe::control
