#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/data/encode/encoder_text.h"
#include "core/data/encode/ragged.h"
#include "core/data/encode/subwords.h"
#include "core/data/encode/vocabulary.h"
#include "core/data/formats/format.h"

namespace troupe::data {

/// What a field's tokens stand for.
enum class Content : std::uint8_t {
  kTokens,   ///< Entries of a vocabulary, or hashes.
  kKeys,     ///< Raw keys.
  kNumbers,  ///< Real numbers.
  kTruths,   ///< The classes 0 and 1.
  kIndices,  ///< Whole numbers below `size`, each its own id and at most once in an example.
};

enum class Units : std::uint8_t { kWords, kCharacters, kSubwords };

/// How the tokens of a column become ids. core/config/config.proto explains the options.
struct Field {
  std::string name;
  int column = 0;
  std::string column_level;
  std::string inner_level;  ///< Of the entries, if the column is a list of lists.
  std::string vocabulary;   ///< Fields that name the same one share it.
  bool is_target = false;   ///< Its vocabulary is the classes.
  /// A target that is produced token by token. It has an unknown token, and ends with the end
  /// token.
  bool is_generated = false;
  bool is_endless = false;  ///< It is generated, but never ends, as a history does not.
  bool is_weight = false;   ///< Its numbers multiply a loss, so none may be negative.
  bool is_delayed = false;  ///< See Column.
  Subject subject = Subject::kEvent;
  // Of an endless field.
  bool has_catalog = false;  ///< The model ranks a Catalog, with an item tower.
  bool is_keyed = false;     ///< Its table's rows go by raw keys, and its ids only list the items.
  bool skips_unknown = false;  ///< A history is shown without the items that the model lacks.
  Content content = Content::kTokens;
  Index size = 0;
  Index width = 1;  ///< A field of numbers has so many for each id.
  /// In one of its innermost sequences. It does not change any id.
  Index most_entries = std::numeric_limits<Index>::max();
  /// Its vocabulary has the end token, so a token of the data that is spelt alike is kept there
  /// with a backslash before it.
  bool escapes_end = false;
  /// Stands before each of its raw keys, which keeps apart the columns of a group in one table.
  std::string key_prefix;

  bool lowercase = false;
  bool split_punctuation = false;
  Units units = Units::kWords;
  Index subword_count = 0;  ///< To learn.
  std::shared_ptr<const Subwords> subwords;
  bool characters = false;
  Index min_count = 1;
  Index max_size = std::numeric_limits<Index>::max();

  bool hash_words = false;
  int ngrams = 1;
  int shortest_piece = 0;  ///< Of character n-grams; 0 for none.
  int longest_piece = 0;
  Index buckets = 0;

  double dropout = 0;
  double rare_dropout = 0;

  std::optional<double> missing;
  bool log = false;
  bool standardize = false;
  bool impute = false;  ///< A missing number stays NaN, until a batch gives it the mean.
  Index quantiles = 0;  ///< If not 0, a number is read as one of so many buckets.

  std::optional<EncoderField> encoder;  ///< If a pretrained encoder reads it.

  [[nodiscard]] bool is_part(EncoderField::Part part) const {
    return encoder && encoder->part == part;
  }
  /// Whether it only goes with an encoder's ids, and so is not a field that the user named.
  [[nodiscard]] bool is_auxiliary() const { return encoder && !is_part(EncoderField::Part::kIds); }
  [[nodiscard]] Index unknown_id() const {
    return encoder ? encoder->tokenizer->unknown_id() : kUnknownId;
  }
  [[nodiscard]] bool has_vocabulary() const { return content == Content::kTokens && !hash_words; }
  [[nodiscard]] bool needs_statistics() const { return standardize || quantiles > 0; }
  /// Whether it is a target whose unknown tokens keep their texts. See Dataset::unseen_labels.
  [[nodiscard]] bool has_labels() const { return is_target && !is_generated && has_vocabulary(); }
  /// The same, or it lists items that a Catalog may have although the vocabulary does not.
  [[nodiscard]] bool keeps_unseen() const { return has_labels() || has_catalog; }
  /// Whether its embeddings are looked up by raw keys.
  [[nodiscard]] bool is_raw() const { return content == Content::kKeys || is_keyed; }
  /// Whether each word has a list of ids.
  [[nodiscard]] bool nests_under_words() const { return characters || shortest_piece > 0; }

  /// The names of the ragged levels, outermost first. Fields whose names agree are aligned.
  [[nodiscard]] std::vector<std::string> levels() const;

  /// Hashed ids come after those of the vocabulary.
  [[nodiscard]] Index id_count(const Vocabulary& known) const;

  /// The column's words, lower-cased and split as asked, before they are cut into units.
  [[nodiscard]] Tokens words(const Example& example) const;
  /// The words that a generated field's ids spell.
  [[nodiscard]] Tokens decode(std::span<const Index> ids, const Vocabulary& known) const;
};

}  // namespace troupe::data
