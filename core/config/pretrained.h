#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/differences.h"
#include "core/config/encoders.h"
#include "core/data/encode/encoding.h"
#include "core/data/encode/vectors.h"
#include "core/optim/parameter.h"

namespace troupe::config {

struct Document;

/// Checks the embeddings that have `vectors`, and makes their paths absolute. Returns the words
/// that they add to vocabularies.
data::Vocabularies resolve_vectors(Document& document, const data::Encoding& encoding);

/// Gives the encoding the tokens of the encoders, from their folders or else from `inherited`.
void give_word_pieces(const Document& document, const EncoderFolders& folders,
                      const data::Vocabularies& inherited, data::Encoding& encoding);

/// The rows that parameters take from pretrained vectors and encoders.
class Pretrained {
 public:
  Pretrained() = default;
  /// After the vocabularies and the network are built.
  Pretrained(const Document& document, const data::Encoding& encoding,
             const ParameterRegistry& parameters, EncoderFolders encoders);

  [[nodiscard]] bool has(const std::string& parameter) const {
    return tables_.contains(parameter) || tensors_.contains(parameter);
  }
  /// Overwrites the values, if there are any for this row.
  void fill(const std::string& parameter, Index row, std::span<double> values) const;

  /// For each table, how much of its vocabulary and of the training data the vectors cover.
  [[nodiscard]] const std::vector<std::string>& coverage() const { return coverage_; }
  /// What tells these from others, wherever their files lie.
  [[nodiscard]] Facts facts() const;
  [[nodiscard]] data::Warnings warnings() const;

 private:
  std::map<std::string, data::Vectors> tables_;  ///< By parameter.
  std::vector<std::string> coverage_;
  EncoderFolders encoders_;
  std::map<std::string, std::pair<const BertFolder*, BertTensor>> tensors_;  ///< By parameter.
};

}  // namespace troupe::config
