#pragma once

#include <memory>

#include "core/report/console.h"
#include "dist/checkpoint/checkpoint.h"
#include "dist/checkpoint/store.h"
#include "dist/comm/communicator.h"
#include "dist/plan/job.h"
#include "dist/train/run_folder.h"

namespace troupe {

/// The newest checkpoint that is whole, or null if the store has none at all. All ranks call this,
/// and share the reading. Rank 0 says which it passed over, and why. If none is usable, all throw
/// a comm::SharedError.
std::unique_ptr<checkpoint::Checkpoint> find_checkpoint(const checkpoint::Store& store,
                                                        comm::Communicator& ranks,
                                                        Console& console);

checkpoint::Identity identity_of(const Job& job);

/// Whether the run in this folder began under the first release, or with `data.as_released`.
bool keeps_data_as_released(const RunPaths& paths);

/// Throws InputError, with what differs, unless the job can go on from the checkpoint.
void check_resumable(const Job& job, const checkpoint::Checkpoint& checkpoint, Console& console);

/// Notes what a job with no checkpoint starts from, in a draft of `paths.start()` that is this
/// launch's own, and returns that. Throws InputError if an earlier attempt of the launch, or the
/// run that is resumed, started from other data.
Path record_start(const Job& job, const RunPaths& paths, std::string_view launch, bool resumes);

/// For a folder with no checkpoint. Throws InputError unless all that it holds is an unfinished
/// start of this job, which may be thrown away.
void check_restartable(const Job& job, const RunPaths& paths, int restarts);

}  // namespace troupe
