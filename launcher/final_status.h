#pragma once

#include "core/base/file.h"
#include "core/base/seconds.h"
#include "dist/control/ending.h"

namespace troupe::launcher {

/// A training job whose ranks have ended, as its launcher knows it.
struct EndedJob {
  Path out;
  control::Ending ending;
  control::Stage reached{};  ///< By any attempt.
  bool resumes = false;
  int restarts = 0;
  Seconds timeout{};
  std::string launch;
};

/// Makes status.json and report.html say how the job ended, if its ranks could not. It leaves
/// another run's folder alone. Throws if it cannot write.
void record_ending(const EndedJob& job);

}  // namespace troupe::launcher
