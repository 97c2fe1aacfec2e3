#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/seconds.h"
#include "dist/plan/job.h"

namespace troupe {

/// The dev examples that a model gets the most wrong.
struct DevErrors {
  struct Case {
    Index example = 0;
    double loss = 0;  ///< A tagger's sum over the sentence, or else the mean over the targets.
    std::string input;
    std::string expected;  ///< Of a language model, the token that it expected the least.
    std::string predicted;
  };

  struct OfHead {
    std::vector<Case> worst;  ///< The highest loss first.
    Index wrong = 0;
    MetricState state;  ///< Of a head that gives labels.
  };

  std::map<std::string, OfHead> heads;  ///< Those that answer, by name.
  Index all = 0;
  Index examined = 0;
};

/// Runs the saved weights over the dev set from its start, until it ends or the time is up. Throws
/// Error if they are too large for one process to try in passing.
DevErrors find_dev_errors(const Job& job, const Path& weights, Device& host, Seconds time);

}  // namespace troupe
