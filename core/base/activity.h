#pragma once

// What this process's threads are doing, for a supervisor that must tell a long job from a stalled
// one, and say where it stalled.

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/dtype.h"
#include "core/base/profile.h"

namespace troupe {

/// Marks what the calling thread does for as long as it lives. Activities nest, and show in a
/// profile.
class Activity {
 public:
  enum class Kind : std::uint8_t {
    kWork,     ///< The processor time that the thread uses counts as effort.
    kGpuWork,  ///< The thread spins while the GPU works, so its time proves nothing.
    kTrusted,  ///< It is never a stall, as when a library's threads work out of sight.
    kWait,     ///< For other ranks. It spins too.
  };

  /// `what` is a noun, such as "the pull of weights", and outlives this.
  explicit Activity(std::string_view what, Kind kind = Kind::kWork);
  Activity(Activity&&) = delete;
  ~Activity();

 private:
  friend struct Vitals;
  friend void note_awaited(int rank);

  std::string_view what_;
  Kind kind_;
  std::optional<int> awaited_;
  Activity* outer_ = nullptr;
  profile::Span span_;
};

namespace detail {
// NOLINTNEXTLINE(*-avoid-non-const-global-variables): Vitals::take clears it.
inline std::atomic<bool> has_progressed = false;
}  // namespace detail

/// Some bounded piece of work is done. Every loop whose length follows the data calls this, which
/// is what tells it from one that spins. It costs a read from the cache.
inline void note_progress() {
  if (detail::has_progressed.load(std::memory_order_relaxed)) return;
  detail::has_progressed.store(true, std::memory_order_relaxed);
}
/// The rank that the calling thread's wait has come down to.
void note_awaited(int rank);
/// Training is under way, and this is its last finished step.
void note_step(Index step);

struct Vitals {
  /// From any thread.
  static Vitals take();

  std::optional<Index> step;
  std::uint64_t progress = 0;  ///< Differs from the last reading if any thread got further.
  std::uint64_t effort = 0;    ///< Likewise, if any thread at work used the processor.
  std::string doing;           ///< Such as "waiting for rank 2 over the pull of weights".
  bool only_waits = false;     ///< So the cause of a stall lies elsewhere.
};

}  // namespace troupe
