#pragma once

#include "core/base/dtype.h"

namespace troupe {

/// What the runs that a run continues have done together. Its noise, its Adam and the ages of its
/// keys count on from there.
struct RunOffset {
  bool operator==(const RunOffset&) const = default;

  Index steps = 0;
  Index updates = 0;
  Index examples = 0;
};

}  // namespace troupe
