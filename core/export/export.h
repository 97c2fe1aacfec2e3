#pragma once

// Writes a saved model in another program's format. Each function writes all of a file or none,
// returns a note for the user on what its files hold, and throws InputError for a model that does
// not fit the format.

#include <string>

#include "core/base/file.h"

namespace troupe {

struct OnnxOptions {
  /// A layer whose rows take the place of the heads' logits.
  std::string output;
  /// Otherwise a head is left out if it needs an input that the last head does not.
  bool has_all_heads = false;
  /// Makes the recurrent states of a model that generates inputs and outputs too.
  bool has_states = false;
  /// Asks for a start graph and a step graph, which a decoder with a source gets in any case.
  bool has_steps = false;
  /// Keeps the weights in a file of their own, even if they would fit in the graph's.
  bool has_external_data = false;
};

/// docs/export.md has the names and shapes of the graphs' inputs and outputs.
std::string export_onnx(const Path& model_folder, const Path& out, const OnnxOptions& options);

/// The rows of a layer's table that have tokens, in word2vec's text format. Without a `layer`, it
/// is the first embedding that has such rows.
std::string export_vectors(const Path& model_folder, const Path& out, const std::string& layer);

/// A layer of the kind `pretrained`, by default the first, as a folder in Hugging Face's layout.
std::string export_transformers(const Path& model_folder, const Path& out,
                                const std::string& layer);

}  // namespace troupe
