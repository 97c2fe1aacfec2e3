#pragma once

#include <string_view>

#include "dist/plan/planner.h"
#include "dist/train/rank.h"

namespace troupe {

/// Says what is about to be trained, and where. `links` is what Communicator::connect said.
void print_job_summary(const Job& job, const Proposal& proposal, std::string_view links, Rank rank);

/// The part of that which `troupe prepare` says too.
void report_on_data(const Job& job, Console& console);

/// Warns of keys without effect, of the files, and of what the model cannot get right in the job's
/// dev set, which is called `name`.
void warn_of_job(const Job& job, std::string_view name, Console& console);

}  // namespace troupe
