#pragma once

#include <functional>
#include <optional>
#include <string>

#include "dist/comm/transport.h"

namespace troupe::comm {

/// Set if `mpirun`, `srun` or the like started this process as a rank of a job.
std::optional<int> rank_from_environment();
inline bool is_mpi_rank() { return rank_from_environment().has_value(); }

/// Such as "Open MPI v4.1.4". It does not start MPI.
std::string mpi_version();

/// Starts MPI, which a process can do only once, and runs this rank's part of the job.
///
/// Ending MPI waits for every rank, so it is done only if `body` returns. If `body` throws, the
/// process should exit with an error, and `mpirun` then ends the other ranks.
void run_on_mpi(const std::function<void(Transport&)>& body);

}  // namespace troupe::comm
