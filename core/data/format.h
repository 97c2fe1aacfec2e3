#pragma once

#include <functional>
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
  using Visitor = std::function<void(const Example&)>;

  virtual ~Format() = default;

  [[nodiscard]] virtual std::vector<Column> columns() const = 0;

  /// Whether it has two columns, and examples that agree in one are all right answers in the other.
  [[nodiscard]] virtual bool has_alternatives() const { return false; }

  /// Reads labelled examples; by default, from one file after another.
  virtual void read_files(std::span<const Path> files, const Visitor& visit) const;

  /// Returns nothing at the end of the file, and throws InputError for a malformed line.
  /// `wanted` is a column that is to be predicted, and that the file therefore need not have.
  virtual std::optional<Example> read(LineReader& reader, std::optional<int> wanted) const = 0;

  /// The lines that `predict` answers an example with. The answer is one label, or one for each
  /// token.
  [[nodiscard]] virtual std::string write(const Example& example, int wanted,
                                          std::span<const std::string> answer) const;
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

/// Lines of text.
std::unique_ptr<Format> running_text_format();

/// Files whose lines correspond, the sources and then as many targets; or one file with a tab
/// between the two.
std::unique_ptr<Format> aligned_format();

/// A word, a tab or spaces, its phonemes. A word may have several lines.
std::unique_ptr<Format> lexicon_format();

}  // namespace troupe::data
