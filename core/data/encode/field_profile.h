#pragma once

// What a data set holds, as the model sees it. A file that was misread shows here, whatever its
// format.

#include <string>
#include <unordered_map>
#include <vector>

#include "core/data/encode/dataset.h"

namespace troupe::data {

/// Counts the tokens of one field that its vocabulary lacks.
class UnknownTokens {
 public:
  void add(const Field& field, const Vocabulary& known, std::span<const Index> ids);

  [[nodiscard]] Index tokens() const { return tokens_; }
  [[nodiscard]] double share() const;
  /// Nothing unless most are unknown. `where` is such as "the dev set".
  [[nodiscard]] Warnings warnings(const Field& field, std::string_view where) const;

 private:
  Index tokens_ = 0;
  Index unknown_ = 0;
};

/// One field in some examples.
struct FieldProfile {
  void add(const Field& field, const Vocabulary& known, const Ragged& some, Index count);

  Index examples = 0;
  Index empty_examples = 0;
  UnknownTokens unknown;
  Index values = 0;
  /// How often each id, key or number occurs, by its bits or its hash.
  std::unordered_map<std::uint64_t, Index> counts;

  // Of numbers.
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -lowest;
  double mean = 0;
  double mean_size = 0;  ///< Without their signs.
};

/// From all examples of a small data set, and from stretches all through a large one, so that it
/// takes the same short time at any size.
class DataProfile {
 public:
  /// The data set must outlive it.
  explicit DataProfile(const Dataset& dataset);

  /// A table with a line for each field: what it holds, and its part of the first example.
  [[nodiscard]] std::vector<std::string> lines() const;

  [[nodiscard]] Warnings warnings_for_training() const;
  [[nodiscard]] Warnings warnings_for_scoring(std::string_view where) const;

 private:
  [[nodiscard]] const Field& field(int index) const { return dataset_.encoding().fields[index]; }
  [[nodiscard]] const Vocabulary& known(int index) const {
    return dataset_.encoding().vocabulary(index);
  }

  [[nodiscard]] std::string describe(int index) const;
  [[nodiscard]] std::string spell(int index, const Ragged& example, Index entry) const;
  [[nodiscard]] std::string spell_first(int index) const;

  // Each gives a warning about a field, or an empty text.
  [[nodiscard]] std::string check_has_tokens(int index) const;
  [[nodiscard]] std::string check_varies(int index) const;
  [[nodiscard]] std::string check_labels_repeat(int index) const;
  [[nodiscard]] std::string check_labels_differ(int index) const;
  [[nodiscard]] std::string check_tokens_repeat(int index) const;
  [[nodiscard]] std::string check_scale(int index) const;

  const Dataset& dataset_;
  std::vector<Ragged> first_;  ///< The first example, by field.
  std::vector<FieldProfile> fields_;
};

}  // namespace troupe::data
