#include "core/data/io/arrow_column.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <span>

#include "core/base/parse.h"
#include "core/data/io/text.h"

namespace troupe::data {
namespace {

using ArrowKind = ArrowColumn::Kind;

struct ArrowLayout {
  std::string_view format;  ///< Or its start, if it has parameters.
  ArrowKind kind;
  int bytes = 0;
  std::int64_t ticks = 0;  ///< In a second. A date of 32 bits counts days, and has none.
};

constexpr std::int64_t kMilli = 1000;
constexpr std::int64_t kMicro = 1'000'000;
constexpr std::int64_t kNano = Instant::kBillion;

constexpr auto kArrowLayouts = [] {
  using enum ArrowColumn::Kind;
  return std::to_array<ArrowLayout>({
      {"n", kNull},
      {"b", kBoolean},
      {"c", kSigned, 1},
      {"s", kSigned, 2},
      {"i", kSigned, 4},
      {"l", kSigned, 8},
      {"C", kUnsigned, 1},
      {"S", kUnsigned, 2},
      {"I", kUnsigned, 4},
      {"L", kUnsigned, 8},
      {"e", kReal, 2},
      {"f", kReal, 4},
      {"g", kReal, 8},
      {"d:", kDecimal, 16},
      {"u", kText, 4},
      {"U", kText, 8},
      {"z", kText, 4},
      {"Z", kText, 8},
      {"vu", kText},
      {"vz", kText},
      {"w:", kBytes},
      {"tdD", kDate, 4},
      {"tdm", kDate, 8, kMilli},
      {"tss", kInstant, 8, 1},
      {"tsm", kInstant, 8, kMilli},
      {"tsu", kInstant, 8, kMicro},
      {"tsn", kInstant, 8, kNano},
      {"tts", kDuration, 4, 1},
      {"ttm", kDuration, 4, kMilli},
      {"ttu", kDuration, 8, kMicro},
      {"ttn", kDuration, 8, kNano},
      {"tDs", kDuration, 8, 1},
      {"tDm", kDuration, 8, kMilli},
      {"tDu", kDuration, 8, kMicro},
      {"tDn", kDuration, 8, kNano},
      {"+l", kList, 4},
      {"+L", kList, 8},
      {"+vl", kList, 4},
      {"+vL", kList, 8},
      {"+w:", kList},
      {"+s", kStruct},
  });
}();

/// A text of the view layout, which Polars uses. Up to 12 bytes stand in place of the last three.
struct ArrowTextView {
  static constexpr std::int32_t kMostInline = 12;

  std::int32_t size;
  std::int32_t prefix;
  std::int32_t buffer;
  std::int32_t start;
};

double double_of_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  if (exponent == 31 && fraction != 0) return NAN;
  const double size = exponent == 31  ? INFINITY
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 == 0 ? size : -size;
}

double double_as_spelt(float number) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  return parse<double>({digits.data(), end}).value_or(number);
}

}  // namespace

ArrowColumn::ArrowColumn(const ArrowSchema& schema)
    : name_(schema.name == nullptr ? "" : schema.name), format_(schema.format) {
  read_format();
  for (const ArrowSchema* child : std::span(schema.children, schema.n_children)) {
    children_.emplace_back(*child);
  }
  if (schema.dictionary == nullptr) return;
  kind_ = Kind::kDictionary;
  children_.emplace_back(*schema.dictionary);
}

void ArrowColumn::read_format() {
  const auto* layout = std::ranges::find_if(
      kArrowLayouts, [&](const ArrowLayout& one) { return format_.starts_with(one.format); });
  if (layout == kArrowLayouts.end()) return;
  kind_ = layout->kind;
  bytes_ = layout->bytes;
  scale_ = layout->ticks;
  is_signed_ = kind_ != Kind::kUnsigned;
  is_view_ = layout->format.find('v') != std::string_view::npos;
  if (!layout->format.ends_with(':')) return;
  const Tokens parameters = split_at(format_.substr(layout->format.size()), ',');
  const auto parameter = [&](std::size_t place, int otherwise) {
    return place < parameters.size() ? parse<int>(parameters[place]).value_or(0) : otherwise;
  };
  if (kind_ != Kind::kDecimal) {
    fixed_size_ = parameter(0, 0);
    return;
  }
  scale_ = parameter(1, 0);
  bytes_ = parameter(2, 128) / 8;
  if (bytes_ > 16 || std::abs(scale_) > 100) kind_ = Kind::kOther;
}

void ArrowColumn::attach(const ArrowArray& array) {
  array_ = &array;
  for (std::size_t child = 0; child < children_.size(); ++child) {
    children_[child].attach(kind_ == Kind::kDictionary ? *array.dictionary
                                                       : *array.children[child]);
  }
}

template <class T>
T ArrowColumn::at(int buffer, Index row) const {
  T value;
  std::memcpy(&value,
              static_cast<const char*>(array_->buffers[buffer]) +
                  (array_->offset + row) * static_cast<Index>(sizeof(T)),
              sizeof(T));
  return value;
}

bool ArrowColumn::bit(int buffer, Index row) const {
  const Index place = array_->offset + row;
  const auto* bits = static_cast<const std::uint8_t*>(array_->buffers[buffer]);
  return (bits[place / 8] >> place % 8 & 1) != 0;
}

Index ArrowColumn::offset(int buffer, Index row) const {
  return bytes_ == 4 ? at<std::int32_t>(buffer, row) : at<std::int64_t>(buffer, row);
}

ArrowColumn::Place ArrowColumn::resolved(Index row) const {
  if (kind_ == Kind::kNull) return {};
  if (array_->null_count != 0 && array_->buffers[0] != nullptr && !bit(0, row)) return {};
  return kind_ == Kind::kDictionary ? children_.front().resolved(whole(row)) : Place{this, row};
}

std::pair<Index, Index> ArrowColumn::entries(Index row) const {
  if (fixed_size_) {
    return {(array_->offset + row) * *fixed_size_, (array_->offset + row + 1) * *fixed_size_};
  }
  const Index first = offset(1, row);
  return {first, is_view_ ? first + offset(2, row) : offset(1, row + 1)};
}

std::string_view ArrowColumn::bytes(Index row) const {
  const auto part = [&](int buffer, Index first, Index size) {
    if (size == 0) return std::string_view();
    return std::string_view(static_cast<const char*>(array_->buffers[buffer]) + first, size);
  };
  if (!is_view_) {
    const auto [first, end] = entries(row);
    return part(fixed_size_ ? 1 : 2, first, end - first);
  }
  const auto view = at<ArrowTextView>(1, row);
  if (view.size > ArrowTextView::kMostInline) return part(2 + view.buffer, view.start, view.size);
  return part(1, (array_->offset + row) * Index{sizeof(view)} + Index{sizeof(view.size)},
              view.size);
}

std::int64_t ArrowColumn::whole(Index row) const {
  const auto read = [&]<class Signed>(Signed /*type*/) -> std::int64_t {
    if (is_signed_) return at<Signed>(1, row);  // NOLINT(bugprone-signed-char-misuse)
    return at<std::make_unsigned_t<Signed>>(1, row);
  };
  if (bytes_ == 1) return read(std::int8_t());
  if (bytes_ == 2) return read(std::int16_t());
  return bytes_ == 4 ? read(std::int32_t()) : at<std::int64_t>(1, row);
}

double ArrowColumn::real(Index row) const {
  if (bytes_ == 2) return double_of_half(at<std::uint16_t>(1, row));
  return bytes_ == 4 ? double_as_spelt(at<float>(1, row)) : at<double>(1, row);
}

Instant ArrowColumn::seconds(Index row) const {
  constexpr std::int64_t kSecondsOfDay = 86400;
  return scale_ == 0 ? Instant{whole(row) * kSecondsOfDay} : Instant::of_ticks(whole(row), scale_);
}

std::string ArrowColumn::decimal(Index row) const {
  const __int128_t units = bytes_ == 16 ? at<__int128_t>(1, row) : whole(row);
  const __uint128_t size = units < 0 ? -static_cast<__uint128_t>(units) : units;
  std::string digits = fmt::format("{:0{}}", size, std::max<std::int64_t>(scale_, 0) + 1);
  if (scale_ > 0) digits.insert(digits.size() - scale_, ".");
  if (scale_ < 0 && size != 0) digits.append(-scale_, '0');
  return units < 0 ? "-" + digits : digits;
}

std::string ArrowColumn::spelt(Index row) const {
  switch (kind_) {
    case Kind::kBoolean:
      return bit(1, row) ? "true" : "false";
    case Kind::kUnsigned:
      return std::to_string(static_cast<std::uint64_t>(whole(row)));
    case Kind::kDecimal:
      return decimal(row);
    case Kind::kBytes:
      return fmt::format(
          "{:02x}", fmt::join(std::vector<std::uint8_t>(bytes(row).begin(), bytes(row).end()), ""));
    case Kind::kDate:
      return seconds(row).date().substr(0, std::size("2024-05-17") - 1);
    case Kind::kInstant:
      return seconds(row).date();
    case Kind::kDuration:
      return seconds(row).number();
    default:
      return std::to_string(whole(row));
  }
}

}  // namespace troupe::data
