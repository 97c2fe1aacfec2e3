#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/differences.h"
#include "core/metrics/metrics.h"
#include "core/optim/early_stopping.h"
#include "core/optim/run_offset.h"

namespace troupe::checkpoint {

/// Raise it with any change that an earlier release would misread, and keep reading all earlier
/// versions. A manifest without a base or an offset is written as version 1.
inline constexpr int kFormatVersion = 2;

struct Totals {
  Index examples = 0;
  Index tokens = 0;
  double seconds = 0;
  Index skipped_steps = 0;
  Index max_staleness = 0;
  double last_loss = 0;
};

/// Of a file.
struct Fingerprint {
  bool operator==(const Fingerprint&) const = default;

  Index bytes = 0;
  std::uint64_t checksum = 0;
};

/// The weights in the run's model folder.
struct SavedModel {
  Index step = 0;
  Metrics dev;  ///< Empty without a dev set.
  Fingerprint weights;
};

/// All of a run that is not rows. The position in the data, the rate and the noise are functions
/// of the step.
struct RunState {
  Index step = 0;  ///< The last finished one.
  Index updates = 0;
  Index skipped_in_a_row = 0;
  Totals totals;
  EarlyStopping::Record early_stopping;
  std::optional<SavedModel> saved_model;
  RunOffset offset;
};

using Identity = Facts;

/// The checkpoint of the same store that a delta builds on.
struct Base {
  static Base of(Index step, std::span<const Fingerprint> parts);
  bool operator==(const Base&) const = default;

  Index step = 0;
  std::uint64_t digest = 0;
};

struct Manifest {
  /// Throws InputError if the text was cut or altered, or is of a newer format.
  static Manifest parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;

  RunState state;
  Identity identity;               ///< What a run must share with this one to go on from it.
  std::vector<Fingerprint> parts;  ///< By rank.
  std::optional<Base> base;        ///< Of a delta.
};

/// Puts the line with the version and the checksum before a manifest's body.
std::string sign(std::string_view body, int version = 1);

}  // namespace troupe::checkpoint
