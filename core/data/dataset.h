#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/data/field.h"
#include "core/data/format.h"

namespace troupe::data {

/// Everything that turns a file into ids.
struct Encoding {
  std::unique_ptr<Format> format;
  std::vector<Field> fields;  ///< The first is the input whose ids are counted as tokens.
  std::map<std::string, Vocabulary> vocabularies;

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

  void for_each_example(const Format& format, const Format::Visitor& visit) const;
};

/// Whether an example is in a dev set that is split off at this share. It is the same for every
/// seed.
bool is_held_out(std::uint64_t key, double share);

/// Fills in the encoding's vocabularies, and any subwords that it lacks, from the training data.
/// It reads nothing if no field has a vocabulary. One that is `inherited` keeps its ids, and grows.
void build_vocabularies(const Source& source, Encoding& encoding,
                        const std::map<std::string, Vocabulary>& inherited = {});

/// Examples as ids, in memory.
class Dataset {
 public:
  enum class Use : std::uint8_t { kTraining, kScoring };

  /// Empty. The encoding must outlive it.
  explicit Dataset(const Encoding& encoding);
  Dataset(const Encoding& encoding, const Source& source, Use use = Use::kTraining);

  /// After an InputError, the examples before are still good, but no more can be added.
  void add(const Example& example);

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] const Encoding& encoding() const { return *encoding_; }
  [[nodiscard]] const Ragged& field(int index) const { return fields_[index]; }
  [[nodiscard]] Index tokens(Index example) const { return std::ssize(fields_[0].ids_of(example)); }

  /// A hash of all the ids and the vocabularies.
  [[nodiscard]] std::uint64_t digest() const;

  /// A target's labels that the training data did not have.
  [[nodiscard]] const Vocabulary& unseen_labels(int field) const { return unseen_labels_[field]; }
  /// The text of a target's id, seen in training or not.
  [[nodiscard]] const std::string& label(int field, Index id) const;

  /// For scoring a model that generates from a source: the words of the right outputs. Among
  /// alternatives, the first example has them all and the others have none.
  [[nodiscard]] std::span<const Tokens> references(Index example) const {
    return references_.at(example);
  }

 private:
  const Encoding* encoding_;
  Index size_ = 0;
  std::vector<Ragged> fields_;
  std::vector<Vocabulary> unseen_labels_;
  std::vector<std::vector<Tokens>> references_;
};

}  // namespace troupe::data
