#pragma once

// Keys that are set, but that another key, the model or the command leaves without effect. They get
// a warning and not an error, since a sweep or a `--set` may well vary that other key.

#include "core/config/document.h"
#include "core/model/network.h"

namespace troupe::config {

enum class Command : std::uint8_t { kTrain, kEval, kPredict };

data::Warnings idle_keys(const Document& document, const Network& network, Command command);

}  // namespace troupe::config
