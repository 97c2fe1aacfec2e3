#pragma once

#include <ostream>

namespace troupe::launcher {

/// Reports what this machine offers, and checks every kernel of every GPU against the CPU. Throws
/// after the report if a check failed.
void run_doctor(std::ostream& out);

}  // namespace troupe::launcher
