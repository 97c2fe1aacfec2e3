#pragma once

// A tagger on raw lines: words in, and stretches of the line out.

#include "core/heads/head.h"
#include "core/model/model.h"

namespace troupe {

class SpanTagger {
 public:
  /// Throws InputError unless the model's output tags the words of a column. The model must outlive
  /// it.
  explicit SpanTagger(const Model& model);

  /// The line's words, and a placeholder in every other column.
  [[nodiscard]] data::Example example_of(std::string_view line) const;
  /// The line of JSON for one of those.
  [[nodiscard]] std::string write(const data::Example& example, const Answer& tags) const;

  /// About the inputs that a raw line lacks.
  [[nodiscard]] data::Warnings warnings() const;

 private:
  [[nodiscard]] data::TokenViews words_of(std::string_view line) const;

  const data::Encoding& encoding_;
  const Head& head_;
  int column_;  ///< Of the words.
  bool has_chunks_;
};

}  // namespace troupe
