#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/data/encode/field.h"
#include "core/data/formats/format.h"

namespace troupe::data {

using Vocabularies = std::map<std::string, Vocabulary>;

/// Everything that turns a file into ids.
struct Encoding {
  std::unique_ptr<Format> format;
  std::vector<Field> fields;  ///< The first is the input whose ids are counted as tokens.
  Vocabularies vocabularies;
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
};

/// Some or all of the examples in some files.
struct Source {
  std::vector<Path> files;
  /// Takes or leaves an example by a key, as a rule its number. Without one, all are taken.
  std::function<bool(std::uint64_t)> takes;
  /// Of a history, so many of the last items are left out, and with them an example that has no
  /// more.
  std::size_t dropped_items = 0;

  Warnings for_each_example(const Format& format, const Format::Visitor& visit) const;
};

/// Whether an example is in a dev set that is split off at this share. It is the same for every
/// seed.
bool is_held_out(std::uint64_t key, double share);

/// Tokens that vocabularies have whether the training data has them or not.
struct GivenTokens {
  Vocabularies inherited;  ///< They keep their ids, and the data's come after them.
  Vocabularies added;      ///< They come after the data's.
};

/// Fills in the encoding's vocabularies, and any subwords that it lacks, from the training data.
/// It reads nothing if no field has a vocabulary.
void build_vocabularies(const Source& source, Encoding& encoding, const GivenTokens& given = {});

}  // namespace troupe::data
