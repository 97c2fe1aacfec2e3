#pragma once

// With --with-caller, `train` works for the program that started it, which is the Python package.
// It prints each evaluation as a line of JSON, and waits for a line in answer.

#include <string>

namespace troupe::launcher {

/// From now on, the caller's end stops the run as SIGTERM does.
void stop_when_caller_ends();

/// Returns whether the answer is "end".
bool ask_caller(const std::string& evaluation);

}  // namespace troupe::launcher
