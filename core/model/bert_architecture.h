#pragma once

// What an encoder of BERT's family consists of, and what Hugging Face calls each part.

#include <optional>
#include <string>
#include <vector>

#include "core/data/encode/encoder_text.h"
#include "core/nn/transformer.h"

namespace troupe {

struct BertArchitecture {
  /// From the text of a config.json, or of `to_text`. Throws InputError, which names the key, for
  /// another architecture.
  static BertArchitecture from_text(std::string_view text);
  /// A config.json, which also tells of the pooler and the tokenizer.
  [[nodiscard]] std::string to_text() const;

  [[nodiscard]] nn::TransformerOptions blocks() const;
  /// The default is all the positions. Throws InputError if they are too few.
  [[nodiscard]] Index checked_length(std::optional<Index> max_length) const;

  bool is_distilled = false;  ///< DistilBERT, which has no token types and no pooler.
  Index vocabulary = 0;
  Index positions = 0;
  Index types = 0;
  Index width = 0;
  Index layers = 0;
  Index heads = 0;
  Index inner = 0;
  std::string activation;
  double epsilon = 0;
  double dropout = 0;
  double attention_dropout = 0;
  bool has_pooler = false;
  data::WordPiece::Options tokenizer;
};

/// One parameter of the layer.
struct BertTensor {
  std::string role;  ///< With its block's suffix.
  std::vector<Index> shape;
  /// Hugging Face's tensors, of equal size, whose rows it holds one after another.
  std::vector<std::string> parts;
  Index depth = 0;  ///< 0 for the embeddings, and from 1 for the blocks and then the pooler.

  [[nodiscard]] std::vector<Index> shape_of_part() const;
};

std::vector<BertTensor> tensors_of(const BertArchitecture& architecture);

/// How the lower layers are held back in fine-tuning.
struct LayerRates {
  [[nodiscard]] nn::ParameterOptions options_at(Index depth, Index layers) const;

  std::optional<Index> frozen_blocks;  ///< The first so many, and the embeddings.
  double decay = 1;                    ///< Each block's rate, over that of the one above it.
};

}  // namespace troupe
