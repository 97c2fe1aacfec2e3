#pragma once

// The `model` section, as the builder takes it.

#include <memory>
#include <string>
#include <vector>

#include "core/config/document.h"
#include "core/model/layer_spec.h"
#include "core/model/network.h"

namespace troupe::config {

ModelSpec model_spec(const Config& config, Temperatures temperatures = {});

/// See troupe::field_uses. It also knows which fields are raw.
std::vector<FieldUse> field_uses(const Config& config);

/// What `data.fields` says of a field, or else its group of columns, or else the defaults.
const Field& field_options(const Config& config, const std::string& name);

const std::string& column_of_use(const Config& config, const FieldUse& use);

/// Throws InputError, naming the layer and its line, if the layers do not fit together.
std::unique_ptr<Network> build_network(const Document& document, const data::Encoding& encoding,
                                       Temperatures temperatures = {});

}  // namespace troupe::config
