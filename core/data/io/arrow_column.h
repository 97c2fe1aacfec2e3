#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/data/io/arrow_abi.h"
#include "core/data/io/instant.h"

namespace troupe::data {

/// Reads the arrays of one type of Arrow's C data interface.
class ArrowColumn {
 public:
  enum class Kind : std::uint8_t {
    kNull,
    kBoolean,
    kSigned,
    kUnsigned,
    kReal,
    kDecimal,
    kText,
    kBytes,     ///< Of a fixed length, such as a UUID.
    kDate,      ///< A day.
    kInstant,   ///< A day and a time.
    kDuration,  ///< Also a time of day.
    kList,
    kStruct,
    kDictionary,
    kOther,
  };

  /// A value's place. `resolved` gives one in a column that is no dictionary.
  struct Place {
    const ArrowColumn* column = nullptr;  ///< None for a null.
    Index row = 0;
  };

  explicit ArrowColumn(const ArrowSchema& schema);

  /// What follows reads this array, which must be valid and of the schema's type.
  void attach(const ArrowArray& array);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  /// Arrow's name for the type.
  [[nodiscard]] const std::string& format() const { return format_; }
  /// A struct's columns, or the one column of a list's entries or of a dictionary's values.
  [[nodiscard]] const std::vector<ArrowColumn>& children() const { return children_; }
  /// Itself, or a dictionary's values.
  [[nodiscard]] const ArrowColumn& plain() const {
    return kind_ == Kind::kDictionary ? children_.front().plain() : *this;
  }

  [[nodiscard]] Place resolved(Index row) const;

  // The rest take the row of a resolved place.

  /// Of a struct.
  [[nodiscard]] Place member(Index row, int child) const {
    return children_[child].resolved(array_->offset + row);
  }
  /// Of a list: the first row of its child, and the end.
  [[nodiscard]] std::pair<Index, Index> entries(Index row) const;
  /// Of a text or bytes, as they are stored.
  [[nodiscard]] std::string_view bytes(Index row) const;
  /// Of a signed number or an unsigned one, whose bits it keeps.
  [[nodiscard]] std::int64_t whole(Index row) const;
  /// Of a real number. A float gives the double of its shortest spelling, as in a text file.
  [[nodiscard]] double real(Index row) const;
  /// Of a date, an instant or a duration, in seconds.
  [[nodiscard]] Instant seconds(Index row) const;
  /// Of a boolean, a whole number, a decimal, bytes or a time: what a text file would hold.
  [[nodiscard]] std::string spelt(Index row) const;

 private:
  template <class T>
  [[nodiscard]] T at(int buffer, Index row) const;
  [[nodiscard]] bool bit(int buffer, Index row) const;
  [[nodiscard]] Index offset(int buffer, Index row) const;
  [[nodiscard]] std::string decimal(Index row) const;
  void read_format();

  std::string name_;
  std::string format_;
  Kind kind_ = Kind::kOther;
  int bytes_ = 0;  ///< Of a value, or of an offset.
  bool is_signed_ = true;
  bool is_view_ = false;
  std::optional<Index> fixed_size_;  ///< Of each list, or the bytes of each value.
  std::int64_t scale_ = 0;           ///< A decimal's places, or a time's ticks in a second.
  std::vector<ArrowColumn> children_;
  const ArrowArray* array_ = nullptr;
};

}  // namespace troupe::data
