#pragma once

#include <string>

#include "api/model_state.h"
#include "core/base/differences.h"

namespace troupe::api::detail {

/// What decides the meaning of a checkpoint's rows. Checkpoints store it, so its wording stays.
Facts identity_of(const ModelState& model, UpdateRule rule);

/// Replicas that start apart, or take different steps, would drift with no sign of it. All ranks
/// call this, and all throw a comm::SharedError if the workers differ in their identities, their
/// trainers' settings, their placements or their first values.
void check_workers_agree(ModelState& model, Facts identity, const std::string& settings);

}  // namespace troupe::api::detail
