#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/io/doubt.h"

namespace troupe::data {

/// Where an inner list of a list of lists ends, among one record's entries in a column.
struct ListEnd {
  int column = 0;
  Index end = 0;
};

/// One column of some records. A record has any number of entries in it: a label, the words of a
/// text, or the numbers of a vector. In a list of lists, the entries are also grouped into lists.
/// All entries of one batch have the same type, and a null reads as an empty text does.
class Cells {
 public:
  /// Room for the text of a number.
  using Digits = std::array<char, 32>;

  /// Borrows the text, which must last until the batch is cleared. See RecordBatch::keep.
  void add_text(std::string_view text) { texts_.push_back(text); }
  void add_texts(std::span<const std::string_view> texts) {
    texts_.insert(texts_.end(), texts.begin(), texts.end());
  }
  void add_whole(std::int64_t number) { wholes_.push_back(number); }
  void add_null_whole();
  /// A null is NaN.
  void add_real(double number) { reals_.push_back(number); }
  /// Ends an inner list of a list of lists, after so many entries that are yet to be added.
  void end_list(Index entries_to_come) { list_ends_.push_back(size() + entries_to_come); }

  [[nodiscard]] bool is_text() const { return wholes_.empty() && reals_.empty(); }
  /// Of entries.
  [[nodiscard]] Index size() const {
    return std::ssize(texts_) + std::ssize(wholes_) + std::ssize(reals_);
  }

  /// A record's entries are those from `start(record)` to `start(record + 1)`.
  [[nodiscard]] Index start(Index record) const { return record == 0 ? 0 : ends_[record - 1]; }
  /// Likewise its inner lists, of which a plain list has none.
  [[nodiscard]] Index first_list(Index record) const {
    return record == 0 || list_ends_.empty() ? 0 : lists_before_[record];
  }
  [[nodiscard]] Index start_of_list(Index list) const {
    return list == 0 ? 0 : list_ends_[list - 1];
  }

  /// What a text file would hold: a whole number has its digits alone, whichever its type.
  [[nodiscard]] std::string_view text(Index entry, Digits& digits) const {
    return texts_.empty() ? spell_entry(entry, digits) : texts_[entry];
  }
  /// That of a real number.
  static std::string_view spell(double number, Digits& digits);
  /// Only if the entries are not text. A null is NaN.
  [[nodiscard]] double number(Index entry) const;

 private:
  friend class RecordBatch;

  [[nodiscard]] std::string_view spell_entry(Index entry, Digits& digits) const;
  [[nodiscard]] bool is_null_whole(Index entry) const;
  void end_record() {
    ends_.push_back(size());
    lists_before_.push_back(std::ssize(list_ends_));
  }
  void clear();

  std::vector<std::string_view> texts_;
  std::vector<std::int64_t> wholes_;
  std::vector<Index> null_wholes_;  ///< Their entries, rising.
  std::vector<double> reals_;
  std::vector<Index> ends_;
  std::vector<Index> list_ends_;
  std::vector<Index> lists_before_{0};
};

/// Some records of one file, by column. A source fills one and uses it again, so that no memory is
/// allocated for a record or a token.
class RecordBatch {
 public:
  /// What a record's place in its file counts, from 1. A user's record is made of many rows, and is
  /// known by its first cell instead, as is an item's.
  enum class Unit : std::uint8_t { kLine, kRow, kUser, kItem };

  RecordBatch(std::size_t columns, std::string file, Unit unit = Unit::kLine)
      : columns_(columns), file_(std::move(file)), unit_(unit) {}

  [[nodiscard]] Cells& column(std::size_t index) { return columns_[index]; }
  [[nodiscard]] const Cells& column(std::size_t index) const { return columns_[index]; }
  [[nodiscard]] std::size_t column_count() const { return columns_.size(); }

  /// A copy that lasts until the batch is cleared. Keep a whole line, and add views of the copy.
  std::string_view keep(std::string_view text);
  /// All that was added to the columns since the last record makes this one.
  void end_record(Index place);
  /// A whole record, from the tokens of each column, which are copied.
  void add_record(std::span<const std::vector<std::string>> columns, Index place,
                  std::span<const ListEnd> list_ends = {});
  /// Keeps the memory.
  void clear();

  [[nodiscard]] Index size() const { return std::ssize(places_); }
  /// Whether it is time to hand it over, while it still lies in the processor's cache.
  [[nodiscard]] bool is_full() const;

  [[nodiscard]] Doubt doubt_about(Index record, std::string text) const {
    return {file_, places_.at(record), std::move(text)};
  }
  /// The file, with the record's line or row unless it is a user's or an item's.
  [[nodiscard]] std::string place_of(Index record) const;
  /// Throws InputError, naming the file and the record's line or row if there is a file.
  [[noreturn]] void fail(Index record, std::string_view cause) const;

 private:
  std::vector<Cells> columns_;
  std::vector<Index> places_;
  Index entries_ = 0;
  std::size_t kept_bytes_ = 0;
  std::unique_ptr<std::pmr::monotonic_buffer_resource> kept_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::string file_;
  Unit unit_;
};

}  // namespace troupe::data
