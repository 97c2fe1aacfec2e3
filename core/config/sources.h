#pragma once

#include <optional>

#include "core/config/document.h"
#include "core/data/dataset.h"

namespace troupe::config {

struct Sources {
  data::Source train;
  std::optional<data::Source> dev;
};

/// Finds the data files, and writes into the config what it learns: their absolute paths, and the
/// number of columns. The config then means the same from any working directory.
Sources resolve_sources(Document& document);

/// Reads the SentencePiece models that the config names, and makes their paths absolute.
void load_subword_models(Document& document, data::Encoding& encoding);

}  // namespace troupe::config
