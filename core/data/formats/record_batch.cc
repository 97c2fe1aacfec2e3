#include "core/data/formats/record_batch.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/base/activity.h"
#include "core/base/error.h"

namespace troupe::data {
namespace {

template <class Number>
std::string_view digits_of(Number number, Cells::Digits& digits) {
  return {digits.data(), std::to_chars(digits.data(), std::to_address(digits.end()), number).ptr};
}

}  // namespace

void Cells::add_null_whole() {
  null_wholes_.push_back(std::ssize(wholes_));
  wholes_.push_back(0);
}

bool Cells::is_null_whole(Index entry) const {
  return std::ranges::binary_search(null_wholes_, entry);
}

double Cells::number(Index entry) const {
  if (wholes_.empty()) return reals_[entry];
  return is_null_whole(entry) ? std::numeric_limits<double>::quiet_NaN()
                              : static_cast<double>(wholes_[entry]);
}

std::string_view Cells::spell(double number, Digits& digits) {
  if (std::isnan(number)) return {};
  const bool is_whole = std::abs(number) < 0x1p63 && number == std::trunc(number);
  if (is_whole) return digits_of(static_cast<std::int64_t>(number), digits);
  // It changes to an exponent where Python does, whose programs write most text files.
  return {digits.data(), fmt::format_to(digits.data(), "{}", number)};
}

std::string_view Cells::spell_entry(Index entry, Digits& digits) const {
  if (wholes_.empty()) return spell(reals_[entry], digits);
  return is_null_whole(entry) ? "" : digits_of(wholes_[entry], digits);
}

void Cells::clear() {
  texts_.clear();
  wholes_.clear();
  null_wholes_.clear();
  reals_.clear();
  ends_.clear();
  list_ends_.clear();
  lists_before_.resize(1);
}

std::string_view RecordBatch::keep(std::string_view text) {
  if (text.empty()) return {};
  char* const copy = static_cast<char*>(kept_->allocate(text.size(), 1));
  kept_bytes_ += text.size();
  return {copy, text.copy(copy, text.size())};
}

void RecordBatch::end_record(Index place) {
  note_progress();
  entries_ = 0;
  for (Cells& cells : columns_) {
    cells.end_record();
    entries_ += cells.size();
  }
  places_.push_back(place);
}

void RecordBatch::add_record(std::span<const std::vector<std::string>> columns, Index place,
                             std::span<const ListEnd> list_ends) {
  for (const auto [column, end] : list_ends) columns_.at(column).end_list(end);
  for (std::size_t index = 0; index < columns.size(); ++index) {
    for (const std::string& token : columns[index]) columns_.at(index).add_text(keep(token));
  }
  end_record(place);
}

void RecordBatch::clear() {
  for (Cells& cells : columns_) cells.clear();
  places_.clear();
  entries_ = 0;
  kept_bytes_ = 0;
  kept_->release();
}

bool RecordBatch::is_full() const {
  constexpr Index kMostEntries = 1 << 13;
  constexpr std::size_t kMostBytes = 64 << 10;
  return std::max(entries_, size()) >= kMostEntries || kept_bytes_ >= kMostBytes;
}

std::string RecordBatch::place_of(Index record) const {
  if (unit_ == Unit::kUser || unit_ == Unit::kItem) return file_;
  return fmt::format("{}:{}{}", file_, unit_ == Unit::kRow ? " row " : "", places_.at(record));
}

void RecordBatch::fail(Index record, std::string_view cause) const {
  if (file_.empty()) throw InputError("{}", cause);
  if (Cells::Digits digits; unit_ == Unit::kUser || unit_ == Unit::kItem) {
    throw InputError("{}: {} '{}': {}", file_, unit_ == Unit::kUser ? "user" : "item",
                     columns_[0].text(record, digits), cause);
  }
  throw InputError("{}: {}", place_of(record), cause);
}

}  // namespace troupe::data
