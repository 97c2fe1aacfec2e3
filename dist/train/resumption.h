#pragma once

#include <functional>
#include <memory>

#include "dist/checkpoint/checkpoint.h"
#include "dist/checkpoint/store.h"
#include "dist/comm/communicator.h"
#include "dist/train/console.h"
#include "dist/train/job.h"

namespace troupe {

/// The newest checkpoint that is whole, or null if the store has none at all. All ranks call this,
/// and share the reading. Rank 0 says which it passed over, and why. If none is usable, all throw
/// a comm::SharedError.
std::unique_ptr<checkpoint::Checkpoint> find_checkpoint(const checkpoint::Store& store,
                                                        comm::Communicator& ranks,
                                                        Console& console);

checkpoint::Identity identity_of(const Job& job);

/// Throws InputError, with what differs, unless the job can go on from the checkpoint.
void check_resumable(const Job& job, const checkpoint::Checkpoint& checkpoint);

/// The same for a run that left only its config.
void check_same_run(const Job& job, const Path& config);

}  // namespace troupe
