#pragma once

// Keys that are set, but that another key leaves without effect. They get a warning and not an
// error, since a sweep or a `--set` may well vary that other key.

#include "core/config/document.h"
#include "core/data/io/line_reader.h"

namespace troupe::config {

data::Warnings idle_keys_in_training(const Document& document);
data::Warnings idle_keys_in_decoding(const Document& document);

}  // namespace troupe::config
