#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe::data {

/// The time of an event. A double would round a count of nanoseconds.
struct Instant {
  static constexpr std::int64_t kBillion = 1'000'000'000;

  /// `ticks` of which `per_unit`, a divisor of a billion, make a whole one.
  static Instant of_ticks(std::int64_t ticks, std::int64_t per_unit);

  /// A number, in any unit.
  static std::optional<Instant> of_number(std::string_view text);

  /// ISO 8601, in seconds since 1970: 2024-05-17, 2024-05-17 08:30 or 2024-05-17T08:30:15.25+02:00.
  /// A time without a zone is in UTC.
  static std::optional<Instant> of_date(std::string_view text);

  /// Either of the two. Throws InputError for anything else.
  static Instant of(std::string_view text);

  auto operator<=>(const Instant&) const = default;

  /// As `of_number` reads it.
  [[nodiscard]] std::string number() const;
  /// As 2024-05-17 08:30:15.25. Throws InputError outside the years 0 to 9999.
  [[nodiscard]] std::string date() const;
  [[nodiscard]] double since(Instant earlier) const;

  std::int64_t whole = 0;
  std::int64_t billionths = 0;  ///< Never negative.
};

}  // namespace troupe::data
