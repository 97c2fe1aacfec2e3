#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/data/encode/encoding.h"

namespace troupe::data {

class ArrayFile;

/// A Ragged that may lie in memory or in a mapped file.
struct RaggedView {
  static constexpr std::size_t kMostLevels = 2;

  [[nodiscard]] std::span<const std::span<const Index>> levels() const {
    return std::span(offsets).first(depth);
  }
  [[nodiscard]] std::span<const Index> ids_of(Index example) const;

  std::size_t depth = 0;
  std::array<std::span<const Index>, kMostLevels> offsets;
  std::span<const Index> ids;
  std::span<const RawKey> keys;
  std::span<const double> numbers;
};

/// Examples as ids, in memory or in a file of the cache.
class Dataset {
 public:
  enum class Use : std::uint8_t { kTraining, kScoring };

  /// All but the fields.
  struct Summary {
    Index size = 0;
    std::vector<Vocabulary> unseen_labels;  ///< By field.
    std::vector<std::vector<Tokens>> references;
    Warnings warnings;
  };

  /// Reads the examples, and hands their fields over in pieces, whose offsets each start at 0.
  static Summary stream(const Encoding& encoding, const Source& source, Use use,
                        const std::function<void(std::span<const Ragged>)>& take);

  /// Empty. The encoding must outlive it.
  explicit Dataset(const Encoding& encoding);
  /// In memory.
  Dataset(const Encoding& encoding, const Source& source, Use use = Use::kTraining);
  /// Each span of `fields` is a whole array of the file.
  Dataset(const Encoding& encoding, Summary summary, std::shared_ptr<const ArrayFile> file,
          std::vector<RaggedView> fields);

  /// Only in memory. After an InputError, the examples before are still good, but no more can be
  /// added.
  void add(const Example& example);

  [[nodiscard]] Index size() const { return summary_.size; }
  [[nodiscard]] const Encoding& encoding() const { return *encoding_; }
  /// What is read of a mapped file through this stays in the process's memory. The next four
  /// leave only the small arrays of a large one there, and so are the way to go through all
  /// examples.
  [[nodiscard]] RaggedView field(int index) const;

  /// One field of some examples.
  [[nodiscard]] Ragged gather(int index, std::span<const Index> examples) const;
  void append_ids(int index, Index first, Index end, std::vector<Index>& to) const;
  /// The ids of the first field.
  [[nodiscard]] Index tokens(Index example) const;
  [[nodiscard]] std::vector<std::uint32_t> tokens_of_each() const;

  /// A hash of all the ids and the vocabularies.
  [[nodiscard]] std::uint64_t digest() const;

  /// A target's labels that the training data did not have.
  [[nodiscard]] const Vocabulary& unseen_labels(int field) const {
    return summary_.unseen_labels[field];
  }
  /// The text of a target's id, seen in training or not.
  [[nodiscard]] const std::string& label(int field, Index id) const;

  /// For scoring a model that generates from a source: the words of the right outputs. Among
  /// alternatives, the first example has them all and the others have none.
  [[nodiscard]] std::span<const Tokens> references(Index example) const {
    return summary_.references.at(example);
  }

  [[nodiscard]] const Warnings& warnings() const { return summary_.warnings; }
  void add_warnings(const Warnings& more);

 private:
  /// `after_each` may take the fields away.
  void read(const Source& source, Use use, const std::function<void()>& after_each);
  void start_fields();
  [[nodiscard]] bool is_large() const;
  template <class T>
  void append(std::span<const T> part, std::vector<T>& to) const;

  const Encoding* encoding_;
  Summary summary_;
  std::vector<Ragged> own_fields_;
  std::shared_ptr<const ArrayFile> file_;
  std::vector<RaggedView> mapped_fields_;
};

}  // namespace troupe::data
