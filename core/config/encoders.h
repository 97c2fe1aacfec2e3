#pragma once

// The layers of the kind `pretrained`, and the folders that they come from.

#include <map>
#include <memory>
#include <string>

#include "core/model/bert_folder.h"

namespace troupe::config {

struct Document;

/// By layer.
using EncoderFolders = std::map<std::string, std::shared_ptr<const BertFolder>>;

/// Opens the folders, makes their paths absolute, and writes each architecture into the config. A
/// layer that shares another's parameters takes the options that it lacks from there.
EncoderFolders resolve_encoders(Document& document);

}  // namespace troupe::config
