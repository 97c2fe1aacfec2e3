#pragma once

#include <optional>

#include "core/config/document.h"
#include "core/data/encode/encoding.h"
#include "core/data/io/cache.h"

namespace troupe::config {

struct Sources {
  data::Source train;
  std::optional<data::Source> dev;
};

/// Finds the data files, and writes into the config what it learns: their absolute paths, and
/// their columns. The config then means the same from any working directory.
Sources resolve_sources(Document& document);

/// The same for the joined tables alone.
void resolve_joins(Document& document);

data::Cache cache_of(const Config& config);

/// Reads the SentencePiece models that the config names, and makes their paths absolute.
void load_subword_models(Document& document, data::Encoding& encoding);

/// Whether a key of `flatten` only says where a file of a training run lies.
bool is_path(std::string_view key);

/// Removes all such keys, and with them all of `data.dev`, `data.as_released`, `train.init_from`
/// and the embeddings' `vectors`.
void forget_sources(Config& config);

}  // namespace troupe::config
