// What a batch of histories needs beyond the ids that were stored.
#pragma once

#include <span>

#include "core/data/encode/dataset.h"

namespace troupe::data {

/// Gives each item that the vocabulary lacks its id in the catalog, or else kUnknownId.
void number_unseen_items(const Dataset& dataset, std::span<Ragged> fields);

/// With Field::skips_unknown, takes the events of unknown items out of all fields, as if they had
/// not happened. An example's last event is its target, and stays. Returns how many it took out.
Index skip_unknown_items(const Encoding& encoding, std::span<Ragged> fields);

}  // namespace troupe::data
