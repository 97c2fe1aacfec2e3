#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/data/formats/record_source.h"
#include "core/data/formats/rows.h"

namespace troupe::data {

/// What a column of a log of events tells.
enum class Subject : std::uint8_t {
  kEvent,
  kItem,        ///< The same in all events of an item, since it comes from the table of items.
  kTimeGap,     ///< The time since the event before.
  kLaterItems,  ///< Those that are scored together with the last event's.
};

struct Column {
  std::string name;
  /// What the column's tokens are to an example, such as "tokens" or "labels". Columns with equal
  /// levels are aligned. Empty if there is exactly one token.
  std::string level;
  bool is_absent = false;   ///< It is optional, and the files lack it.
  std::string inner_level;  ///< Of the entries, if it is a list of lists.
  Index width = 1;          ///< Of a vector, whose numbers count as one token.
  /// It describes events, so at each position a model is shown the entry before.
  bool is_delayed = false;
  Subject subject = Subject::kEvent;
};

enum class ColumnType : std::uint8_t { kId, kList, kText, kNumber, kLists, kVector, kVectors };

/// A column of a table, of JSON Lines or of Parquet.
struct TableColumn {
  std::string name;
  ColumnType type{};
  std::optional<int> aligned_with;  ///< A column that has equally many entries in every row.
  bool is_target = false;           ///< No prediction reads it, whichever column is wanted.
  bool is_prompt = false;           ///< It is read also when it is wanted.
  std::string name_in_files;        ///< If that is another.
  Index width = 0;                  ///< Of its vectors, if it has any and that is known.
  bool is_key_of_join = false;
  bool is_unused = false;  ///< The format has it, but it is never read.

  [[nodiscard]] const std::string& heading() const {
    return name_in_files.empty() ? name : name_in_files;
  }
  [[nodiscard]] bool is_sequence() const { return list_depth() > 0 && type != ColumnType::kVector; }
  [[nodiscard]] bool holds_numbers() const {
    return type == ColumnType::kNumber || holds_vectors();
  }
  [[nodiscard]] bool holds_vectors() const {
    return type == ColumnType::kVector || type == ColumnType::kVectors;
  }
  /// The levels of lists in a cell.
  [[nodiscard]] int list_depth() const {
    if (type == ColumnType::kId || type == ColumnType::kNumber) return 0;
    return type == ColumnType::kLists || type == ColumnType::kVectors ? 2 : 1;
  }
};

/// Stands in a column that is to be predicted. Any kind of field can read it.
inline constexpr const char* kPlaceholder = "0";

/// A Row that owns its text.
struct Example {
  [[nodiscard]] bool is_between_sentences() const { return is_blank && !lines.empty(); }

  std::vector<Tokens> columns;
  std::vector<ListEnd> list_ends;
  /// The same before their accents were composed. It is empty if none needed that.
  std::vector<Tokens> verbatim_columns;
  bool is_blank = false;  ///< Only empty lines, empty cells or comments.

  /// Set for a line that no model is shown, such as a header: what `predict` answers it with.
  std::optional<std::string> reply;

  // For writing a tagger's answer.
  std::vector<std::string> lines;
  std::vector<std::size_t> token_lines;  ///< For each token, its place in `lines`.
};

Example example_at(const RecordBatch& batch, Index record);

/// See Format::describe_items.
struct DescribedItems {
  Path table;
  Tokens others;   ///< Those that only the table has.
  Tokens lacking;  ///< Those that were asked for, and have no row in it.
};

/// A way of laying out examples in a file.
class Format : public RecordSource {
 public:
  using Visitor = std::function<void(const Example&)>;

  /// Gives one example after another, and nothing at the end of the file. Throws InputError for a
  /// malformed line.
  using Cursor = std::function<std::optional<Example>()>;

  /// `named` are its columns as a table or JSON Lines would hold them, if it can be read from
  /// those.
  explicit Format(std::vector<TableColumn> named = {}) : named_(std::move(named)) {}

  /// Throws InputError if there is no such column to find by name.
  void rename_in_files(const std::string& column, std::string name);

  /// What files call a column.
  [[nodiscard]] std::string heading_of(const std::string& column) const {
    const auto found = std::ranges::find(named_, column, &TableColumn::name);
    return found == named_.end() ? column : found->heading();
  }

  /// Those that a table must have for a prediction of the column `wanted`.
  [[nodiscard]] virtual std::vector<TableColumn> columns_to_predict(int wanted) const;

  void set_dialect(Dialect dialect) { dialect_ = std::move(dialect); }
  void keep_verbatim(int column) { dialect_.verbatim_columns.push_back(column); }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }

  [[nodiscard]] virtual std::vector<Column> columns() const = 0;

  /// Whether it has two columns, and examples that agree in one are all right answers in the other.
  [[nodiscard]] virtual bool has_alternatives() const { return false; }

  /// Whether an example has several lines, and ends with an empty one.
  [[nodiscard]] virtual bool has_sentences() const { return false; }

  /// Whether a tag in what `write` gives may hold a space.
  [[nodiscard]] virtual bool allows_spaces_in_tags() const { return false; }

  /// Whether a record is gathered from rows all over the files. Its first column is then its user.
  [[nodiscard]] virtual bool gathers_users() const { return false; }

  /// What it reads of each of its joined tables, as JSON Lines, for a saved model to keep.
  [[nodiscard]] virtual std::span<const std::string> joined_tables() const { return {}; }

  /// Reads those tables once and for all, for a model that is to answer many requests.
  virtual void keep_joined_tables() {}

  /// Gives a record of one event for each of these items, and then for each other one in its table
  /// of items. Columns of other subjects hold placeholders, and so does all of a special token's
  /// record. Without such a table there are no records.
  virtual DescribedItems describe_items(const Tokens& /*items*/,
                                        const BatchVisitor& /*visit*/) const {
    return {};
  }

  /// A part starts after the first line, or empty line between sentences, that starts in its range.
  [[nodiscard]] std::vector<Part> split(std::span<const Path> files,
                                        std::int64_t bytes) const override;
  PartReport read(const Part& part, const BatchVisitor& visit) const override;

  /// The same records one by one. An InputError from `visit` gets the file and the line.
  Warnings read_files(std::span<const Path> files, const Visitor& visit) const;

  /// For a prediction. `wanted` is the column that is to be predicted, which the file need not
  /// have. Throws InputError for a fault in the header.
  [[nodiscard]] Cursor open(LineReader& reader, std::optional<int> wanted) const;

  /// The lines that `predict` answers an example with. The answer is one label, or one for each
  /// token.
  [[nodiscard]] virtual std::string write(const Example& example, int wanted,
                                          std::span<const std::string> answer) const;

 protected:
  [[nodiscard]] std::span<const TableColumn> named_columns() const { return named_; }

  /// Looks at the start of the file, and reads any header. The reader has its dialect.
  [[nodiscard]] virtual std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                        std::optional<int> wanted) const = 0;

  /// What it asks of a row of Parquet or a frame besides the columns' types. Its InputError names
  /// no place.
  virtual void complete(Row& /*row*/, bool /*predicts*/) const {}

 private:
  std::vector<TableColumn> named_;
  Dialect dialect_;
};

/// A format with a plain layout of its own, which needs no header. A file that is JSON Lines or a
/// table is read as such.
class PlainFormat : public Format {
 public:
  using Format::Format;

 protected:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const final;

  /// Null if the file has the plain layout, and then it has only peeked.
  [[nodiscard]] virtual std::unique_ptr<Rows> open_named(LineReader& reader,
                                                         std::optional<int> wanted) const;
  [[nodiscard]] virtual std::unique_ptr<Rows> open_plain(LineReader& reader,
                                                         std::optional<int> wanted) const = 0;
};

/// A label, a space, the text.
std::unique_ptr<Format> labelled_text_format();

/// Words, of which those that start with __label__ are labels.
std::unique_ptr<Format> fasttext_format();

/// A token on each line, in `count` columns, and an empty line after each sentence. In `names`,
/// "..." stands for any number of unused columns, and a name that ends in "?" is for a column that
/// reads as "_" if there are too few. A table has a row for each sentence instead, and needs only
/// the columns that are `used`.
std::unique_ptr<Format> conll_format(std::span<const std::string> names, int count,
                                     std::span<const TableColumn> used = {});

struct ConllShape {
  int count = 0;
  bool needs_tabs = false;  ///< Its cells hold spaces.
};

/// From the first lines of a file. Throws InputError if the names do not fit them.
ConllShape find_conll_shape(const Path& path, const Dialect& dialect,
                            std::span<const std::string> names);

/// Universal Dependencies' ten columns, without multiword tokens and empty nodes.
std::unique_ptr<Format> conllu_format(std::span<const TableColumn> used = {});

/// Lines of text.
std::unique_ptr<Format> running_text_format();

/// Files whose lines correspond, the sources and then as many targets; or one file with a tab
/// between the two.
std::unique_ptr<Format> aligned_format();

/// A word, a tab or spaces, its phonemes. A word may have several lines.
std::unique_ptr<Format> lexicon_format();

/// A user, then their items in order.
std::unique_ptr<Format> histories_format();

/// A label, then FEATURE:VALUE pairs.
std::unique_ptr<Format> libsvm_format();

/// CSV, TSV, JSON Lines or Parquet that has at least these columns, in any order and case.
std::unique_ptr<Format> table_format(std::vector<TableColumn> columns);

}  // namespace troupe::data
