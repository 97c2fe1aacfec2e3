#pragma once

#include "launcher/arguments.h"

namespace troupe::launcher {

/// Trains the runs of the grid that are not finished, one after another and each as `troupe train`
/// would, and prints them all by rank. Returns the exit status.
int run_sweep(const Arguments& arguments);

}  // namespace troupe::launcher
