#include "dist/comm/process_manager.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "core/base/environment.h"
#include "core/base/parse.h"

namespace troupe::comm {
namespace {

using Manager = JobSlot::Manager;

std::optional<int> number_in(const char* variable) {
  return parse<int>(environment(variable).value_or(""));
}

/// Empty if the process is gone or hidden.
std::string first_line_of(pid_t process, const char* file) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/{}", process, file)), line);
  return line;
}

/// A batch job has the variables of any step that it was submitted from. Only the title of the
/// task's parent, such as "slurmstepd: [16.batch]", tells that they are not its own.
bool is_batch_script(pid_t task) {
  const std::string status = first_line_of(task, "stat");
  char state = 0;
  pid_t parent = 0;
  std::istringstream(status.substr(status.rfind(')') + 1)) >> state >> parent;
  return first_line_of(parent, "cmdline").find(".batch") != std::string::npos;
}

/// Only one task has the terminal. Its shell puts each command in a process group of its own, which
/// a wrapper script does not.
bool is_typed_command(pid_t task) {
  return environment("SLURM_PTY_PORT") && ::getpgid(task) != ::getpgrp();
}

std::optional<JobSlot> slot_in_slurm_step(int size) {
  if (const std::optional<int> task = number_in("SLURM_TASK_PID");
      task && (is_batch_script(*task) || is_typed_command(*task))) {
    return std::nullopt;
  }
  const std::string tasks_on_host = environment("SLURM_GTIDS").value_or("");
  return JobSlot{Manager::kSrun, number_in("SLURM_PROCID").value_or(0), size,
                 static_cast<int>(std::ranges::count(tasks_on_host, ',')) + 1,
                 environment("PMIX_RANK") || environment("PMI_RANK")};
}

// Another manager may run inside a step of Slurm, or start its own daemons by one, so Slurm's
// variables count only if no other's are there.
std::optional<JobSlot> slot_from_environment() {
  if (const std::optional<int> rank = number_in("OMPI_COMM_WORLD_RANK")) {
    return JobSlot{Manager::kOpenMpi, *rank, number_in("OMPI_COMM_WORLD_SIZE"),
                   number_in("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1)};
  }
  if (const std::optional<int> on_host = number_in("MPI_LOCALNRANKS")) {  // MPICH's mpiexec.
    return JobSlot{Manager::kOther, number_in("PMI_RANK").value_or(0),
                   number_in("PMI_SIZE").value_or(*on_host), *on_host};
  }
  const bool is_pmix_of_slurm =
      environment("PMIX_NAMESPACE").value_or("slurm.").starts_with("slurm.");
  if (const std::optional<int> size = number_in("SLURM_STEP_NUM_TASKS"); size && is_pmix_of_slurm) {
    return slot_in_slurm_step(*size);
  }
  if (const std::optional<int> rank = number_in("PMIX_RANK")) {
    return JobSlot{Manager::kOther, *rank};
  }
  if (const std::optional<int> rank = number_in("PMI_RANK")) {
    return JobSlot{Manager::kOther, *rank, number_in("PMI_SIZE")};
  }
  return std::nullopt;
}

}  // namespace

std::optional<JobSlot> job_slot() {
  const std::optional<JobSlot> slot = slot_from_environment();
  // MPI can join a slot only once, and a shell in it may run many commands.
  return slot && slot->size == 1 && slot->manager != Manager::kOpenMpi ? std::nullopt : slot;
}

bool is_process_manager_variable(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  if (name.starts_with("PMIX_")) {
    return !name.starts_with("PMIX_MCA_") && !name.ends_with("PREFIX");  // Those are the user's.
  }
  return name.starts_with("PMI_") || name.starts_with("MPI_LOCAL") ||
         name.starts_with("SLURM_STEP") || name == "SLURM_MPI_TYPE";
}

}  // namespace troupe::comm
