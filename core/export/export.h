#pragma once

// Writes a saved model in another program's format. Each function writes all of its file or none,
// returns a note for the user on what the file holds, and throws InputError for a model that does
// not fit the format.

#include <string>

#include "core/base/file.h"

namespace troupe {

/// From the inputs to the output's logits. `has_states` makes the recurrent states of a model that
/// generates inputs and outputs too.
std::string export_onnx(const Path& model_folder, const Path& out, bool has_states);

/// The rows of a layer's table that have tokens, in word2vec's text format. Without a `layer`, it
/// is the first embedding that has such rows.
std::string export_vectors(const Path& model_folder, const Path& out, const std::string& layer);

}  // namespace troupe
