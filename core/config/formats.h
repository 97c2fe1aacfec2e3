#pragma once

#include <memory>
#include <span>

#include "core/config/model_spec.h"
#include "core/data/formats/format.h"

namespace troupe::config {

/// Throws InputError for keys that do not go with `data.format`.
data::Dialect dialect_of(const Document& document);
data::Dialect dialect_of(const Document& document, const Join& join);

/// The reader of `data.format`. Throws InputError for options that do not go with that format.
std::unique_ptr<data::Format> make_format(const Document& document, std::span<const FieldUse> uses);

/// Throws InputError unless the format suits a model that generates, or one that does not.
void check_format(const Document& document, bool generates);

}  // namespace troupe::config
