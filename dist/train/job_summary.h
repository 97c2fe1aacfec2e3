#pragma once

#include <string_view>

#include "dist/plan/planner.h"
#include "dist/train/rank.h"

namespace troupe {

/// Says what is about to be trained, and where. `links` is what Communicator::connect said.
void print_job_summary(const Job& job, const Proposal& proposal, std::string_view links, Rank rank);

/// Says what in the job's dev set, which is called `name`, the model cannot get right.
void warn_of_scored_data(const Job& job, std::string_view name, Console& console);

}  // namespace troupe
