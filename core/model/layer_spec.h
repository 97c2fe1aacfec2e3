#pragma once

// What a model is built from. Whatever describes models, as a config does, makes these.

#include <optional>
#include <string>
#include <vector>

#include "core/data/encode/field.h"
#include "core/metrics/calibration.h"
#include "core/nn/options.h"
#include "core/nn/scope.h"

namespace troupe {

struct LayerSpec {
  std::string name;
  std::string kind;  ///< See layers.h and core/heads/head_kinds.h.
  nn::Options options;
  std::vector<LayerSpec> step;  ///< The layers of a cell or a block.

  std::string share;           ///< See nn::ScopeOptions, as for the next two.
  std::optional<bool> frozen;  ///< In a cell or a block, the default is that one's.
  std::map<std::string, nn::ParameterOptions> parameters;
};

struct ModelSpec {
  std::vector<LayerSpec> layers;
  DType dtype = DType::kFloat32;
  bool has_windows = false;  ///< The batches are windows of running text.
  /// Whether the states along the generated field are carried even without windows.
  bool carries_states = false;
  /// Whether `simplify` tunes the graph to Troupe's own executor. An exporter does without.
  bool simplifies = true;
  bool fits_temperatures = false;  ///< Scoring finds the best one for each head that can have one.
  Temperatures temperatures;
  std::vector<Index> cutoffs{10};  ///< Of the metrics of a ranking.
};

/// A place where a layer reads a field.
struct FieldUse {
  std::string field;
  std::string key;  ///< Of that place in a config.
  data::Content content = data::Content::kTokens;
  bool is_target = false;
  bool is_generated = false;
  bool is_spelt = false;    ///< A target that may be cut into units, although it is not generated.
  bool is_weight = false;   ///< See data::Field.
  bool may_be_raw = false;  ///< It takes raw keys as well as tokens.
  Index size = 0;           ///< Of a sparse input.
  std::string column;       ///< If the field is not one that the user named.

  bool is_grouped = false;   ///< It is in a group of columns.
  bool shares_rows = false;  ///< With the group's other columns.

  // If a pretrained encoder reads it.
  std::optional<data::EncoderField> encoder;
  std::string pair;  ///< The column of a second text.

  /// Encoders that share their parameters have the same, as have columns that share their rows.
  std::string vocabulary;
};

}  // namespace troupe
