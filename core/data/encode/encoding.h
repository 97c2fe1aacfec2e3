#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/data/encode/field.h"
#include "core/data/encode/number_statistics.h"
#include "core/data/encode/source.h"

namespace troupe::data {

class Catalog;

using Vocabularies = std::map<std::string, Vocabulary>;

/// Everything that turns a file into ids.
struct Encoding {
  std::unique_ptr<Format> format;
  std::vector<Field> fields;  ///< The first is the input whose ids are counted as tokens.
  Vocabularies vocabularies;
  Statistics statistics;
  std::shared_ptr<const Catalog> catalog;  ///< If a field has one. See `make_catalog`.
  /// Differs between any two encodings whose formats or fields do, for the cache to tell them
  /// apart.
  std::string settings;

  /// The number of the field of this name.
  [[nodiscard]] std::optional<int> find(std::string_view name) const;
  /// Throws Error if there is none.
  [[nodiscard]] int index_of(std::string_view name) const;
  [[nodiscard]] const Field& field(std::string_view name) const { return fields[index_of(name)]; }

  [[nodiscard]] const Vocabulary& vocabulary(int field) const {
    return vocabularies.at(fields[field].vocabulary);
  }
  [[nodiscard]] Index id_count(int field) const {
    return fields[field].id_count(vocabulary(field));
  }

  /// Gives a SentencePiece model to the fields with this vocabulary.
  void set_subwords(const std::string& name, std::string model);
  /// Gives the fields of pretrained encoders their tokenizers, once their vocabularies are there.
  void make_word_pieces();
};

/// Tokens that vocabularies have whether the training data has them or not.
struct GivenTokens {
  Vocabularies inherited;  ///< They keep their ids, and the data's come after them.
  Vocabularies added;      ///< They come after the data's.
};

/// The vocabulary of a field, from the counts of the training data's tokens.
Vocabulary make_vocabulary(std::span<const Field> fields, const Field& field,
                           const Vocabulary& counted, const GivenTokens& given);

}  // namespace troupe::data
