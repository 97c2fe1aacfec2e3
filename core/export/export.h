#pragma once

// Writes a saved model in another program's format. Each function writes all of a file or none,
// returns a note for the user on what its files hold, and throws InputError for a model that does
// not fit the format.

#include <span>
#include <string>
#include <vector>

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

struct VectorOptions {
  enum class Format : std::uint8_t { kWord2vec, kNumPy, kParquet };

  Format format{};
  /// The rows of its table that have tokens. The default is a recommender's items, but for word2vec
  /// and in other models the first embedding that has such rows.
  std::string layer;
  /// If given, the vectors are those of the users whose events or histories are in these files.
  std::vector<Path> users;
  std::vector<std::string> settings;  ///< KEY=VALUE
};

/// A user's vector times an item's is the score by which the model ranks.
std::string export_vectors(const Path& model_folder, const Path& out, const VectorOptions& options);

/// A new folder with the rows and files in which the model differs from an earlier one.
std::string export_delta(const Path& model_folder, const Path& out, const Path& since);

/// The reverse: a new model from a whole one and the deltas that follow it, in their order.
std::string compact_deltas(const Path& base, std::span<const Path> deltas, const Path& out);

/// A layer of the kind `pretrained`, by default the first, as a folder in Hugging Face's layout.
std::string export_transformers(const Path& model_folder, const Path& out,
                                const std::string& layer);

}  // namespace troupe
