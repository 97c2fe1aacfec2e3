#pragma once

#include <string>
#include <vector>

#include "dist/plan/job.h"
#include "dist/plan/plan.h"
#include "dist/train/rank.h"
#include "dist/train/run_folder.h"

namespace troupe {

/// The process that a rank runs in.
struct Process {
  std::string host;
  Index pid = 0;
};

/// The ranks of a job, once they know that they agree.
struct Rendezvous {
  Plan plan;
  std::vector<Process> processes;  ///< By rank, on rank 0.
  int port = 0;                    ///< The coordinator's, if one watches the job.
  std::string attempt;             ///< A random name.
};

/// All ranks call this, and get rank 0's placements from the coordinator. If they differ in their
/// builds, their configs, their data or their numbers of servers, all throw a comm::SharedError
/// that says how.
Rendezvous meet(const Job& job, const Plan& proposal, Rank rank);

/// All ranks call this, once rank 0 has made the folder. Throws unless all see the same one.
void check_shared(const RunPaths& paths, comm::Communicator& ranks);

}  // namespace troupe
