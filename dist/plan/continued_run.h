#pragma once

#include <memory>

#include "core/config/document.h"
#include "dist/checkpoint/checkpoint.h"

namespace troupe {

/// What must stay as it is for saved moments to mean the same, by key.
Facts optimizer_facts(const config::Train& train);

/// The last checkpoint of the run that `train.continue_from` names. Throws InputError unless that
/// run has ended with one, and had the same kinds of optimizer.
std::unique_ptr<checkpoint::Checkpoint> open_continued_run(const config::Train& train);

}  // namespace troupe
