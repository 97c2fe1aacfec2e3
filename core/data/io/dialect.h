#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace troupe::data {

enum class Quoting : std::uint8_t {
  kGuessed,    ///< Double quotes, but one that does not enclose a cell is text.
  kDouble,     ///< RFC 4180.
  kSingle,     ///< The same with apostrophes.
  kBackslash,  ///< Double quotes, within which \" is a quote and \\ a backslash.
  kNone,
};

/// What the user has said of how the files are written. guesses.h fills in what is left empty.
struct Dialect {
  [[nodiscard]] bool describes_table() const {
    return !delimiter.empty() || !columns.empty() || has_header == true;
  }

  std::string encoding;  ///< As iconv calls it.
  std::string comment;   ///< What a comment line starts with.
  std::string delimiter;
  Quoting quoting = Quoting::kGuessed;
  std::optional<bool> has_header;
  std::vector<std::string> columns;             ///< In place of a header's names.
  std::string key_of_columns = "data.columns";  ///< For messages.
  bool is_plain = false;                        ///< Neither a header nor JSON is looked for.
  /// The columns whose accents are not composed, since another program's tokenizer reads them.
  std::vector<int> verbatim_columns;
  /// Repeats the first release's mistakes, so that its checkpoints find the ids that they had.
  bool as_released = false;
};

}  // namespace troupe::data
