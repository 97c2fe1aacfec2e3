#pragma once

#include <functional>

#include "core/base/dtype.h"

namespace troupe::data {

/// What is left to do of a task when those before it are finished. It may be empty.
using Commit = std::function<void()>;

/// Runs the tasks below `count` on some threads, this one among them. Their commits run one at a
/// time and in order, so the result does not depend on the threads, and neither does the exception:
/// it is that of the first task to fail. No task starts more than `most_ahead` after the one whose
/// commit is due.
void run_in_order(Index count, int threads, Index most_ahead,
                  const std::function<Commit(Index task)>& work);

}  // namespace troupe::data
