#pragma once

// The layer `pretrained`: an encoder of BERT's family, with the fields that it reads.

#include "core/model/layer_group.h"

namespace troupe {

LayerOutputs build_bert(const nn::Options& options, nn::Scope& scope, ModelBuilder& model);
std::vector<FieldUse> fields_of_bert(const nn::Options& options);

}  // namespace troupe
