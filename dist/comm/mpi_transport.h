#pragma once

#include <functional>
#include <string>

#include "dist/comm/transport.h"

namespace troupe::comm {

/// Such as "Open MPI v4.1.4". It does not start MPI.
std::string mpi_version();

/// Starts MPI, which a process can do only once, and runs this rank's part of the job. Throws
/// InputError if a process manager started several processes, and MPI sees only this one.
///
/// Ending MPI waits for every rank, so it is done only if `body` returns. If `body` throws, the
/// process should exit with an error, and `mpirun` then ends the other ranks.
void run_on_mpi(const std::function<void(Transport&)>& body);

}  // namespace troupe::comm
