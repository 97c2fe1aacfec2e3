#pragma once

#include "core/config/document.h"
#include "core/data/encode/dataset.h"

namespace troupe::config {

/// The format and the fields that the model uses, inputs first. The vocabularies are left empty.
data::Encoding make_encoding(const Document& document);

}  // namespace troupe::config
