#pragma once

// A process manager, such as mpirun or srun, tells each process about its job in the environment.
// Everything that such a process starts inherits that, without being part of the job.

#include <cstdint>
#include <optional>
#include <string_view>

namespace troupe::comm {

/// This process's place among those that a process manager started together.
struct JobSlot {
  enum class Manager : std::uint8_t { kOpenMpi, kSrun, kOther };

  Manager manager{};
  int rank = 0;
  std::optional<int> size;  ///< Nothing, if only MPI can tell.
  int size_on_host = 1;
  bool has_pmi = true;  ///< Whether it offers MPI any way to find the other processes.
};

/// Nothing for a process that stands alone. Unless Open MPI's mpirun started it, so does the only
/// one of its job, and so does a command typed into the shell of `srun --pty`.
std::optional<JobSlot> job_slot();

/// Whether this entry of the environment, as NAME=VALUE, would make MPI join the job of a process
/// manager other than Open MPI's. A job that this process starts must not inherit it.
bool is_process_manager_variable(std::string_view entry);

}  // namespace troupe::comm
