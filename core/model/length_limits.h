#pragma once

#include "core/data/encode/dataset.h"
#include "core/model/network.h"

namespace troupe {

/// Gives a field the most entries that the learned positions along it have room for, so that a
/// longer example is refused where it is read.
void limit_lengths(const Network& network, data::Encoding& encoding);

/// For data that was prepared before its limits were known. If an example is over one, this reads
/// the source again, to throw the InputError that names its file and line.
void check_lengths(const data::Dataset& dataset, const data::Source& source);

}  // namespace troupe
