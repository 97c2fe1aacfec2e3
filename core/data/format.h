#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/data/line_reader.h"
#include "core/data/text.h"

namespace troupe::data {

struct Column {
  std::string name;
  /// What the column's tokens are to an example, such as "tokens" or "labels". Columns with equal
  /// levels are aligned. Empty if there is exactly one token.
  std::string level;
};

/// One example as it stands in a file.
struct Example {
  std::vector<Tokens> columns;
  bool is_blank = false;  ///< Only empty lines or comments: nothing to train on or to score.

  // For writing a tagger's answer.
  std::vector<std::string> lines;
  std::vector<std::size_t> token_lines;  ///< For each token, its place in `lines`.
};

/// A way of laying out examples in a text file.
class Format {
 public:
  virtual ~Format() = default;

  [[nodiscard]] virtual std::vector<Column> columns() const = 0;

  /// Returns nothing at the end of the file, and throws InputError for a malformed line.
  /// `wanted` is a column that is to be predicted, and that the file therefore need not have.
  virtual std::optional<Example> read(LineReader& reader, std::optional<int> wanted) const = 0;

  /// The lines that `predict` answers an example with. The answer is one label, or one for each
  /// token.
  [[nodiscard]] virtual std::string write(const Example& example, int wanted,
                                          std::span<const std::string> answer) const = 0;
};

/// A label, a space, the text.
std::unique_ptr<Format> labelled_text_format();

/// Words, of which those that start with __label__ are labels.
std::unique_ptr<Format> fasttext_format();

/// A token on each line, in `count` columns, and an empty line after each sentence. In `names`,
/// "..." stands for any number of unused columns, and a name that ends in "?" is for a column that
/// reads as "_" if there are too few.
std::unique_ptr<Format> conll_format(std::span<const std::string> names, int count);

/// The number of columns on the first token line of a file for `conll_format`.
int count_conll_columns(const Path& path);

/// Universal Dependencies' ten columns, without multiword tokens and empty nodes.
std::unique_ptr<Format> conllu_format();

}  // namespace troupe::data
