#pragma once

#include <string>

namespace troupe::launcher {

/// What mpirun, and the ssh or srun that it ran, wrote of a failure, on one line and without a full
/// stop. It leaves out the notices that a rank has ended, which say less than the coordinator does.
std::string reason_in(const std::string& messages);

/// Whether that is the loss of a host's daemon. mpirun then kills ranks that were not at fault.
bool is_lost_daemon(const std::string& reason);

}  // namespace troupe::launcher
