#include "core/data/io/instant.h"

#include <chrono>
#include <cmath>
#include <ctime>

#include "core/base/error.h"
#include "core/base/parse.h"

namespace troupe::data {
namespace {

constexpr std::int64_t kYear0 = -62'167'219'200;
constexpr std::int64_t kYear10000 = 253'402'300'800;

/// Takes the digits after a decimal point off the front of the text.
std::int64_t take_billionths(std::string_view& text) {
  std::int64_t billionths = 0;
  for (std::int64_t worth = Instant::kBillion / 10;
       !text.empty() && text.front() >= '0' && text.front() <= '9'; worth /= 10) {
    billionths += worth * (text.front() - '0');
    text.remove_prefix(1);
  }
  return billionths;
}

std::string decimals_of(std::int64_t billionths) {
  const std::string digits = fmt::format(".{:09}", billionths);
  return digits.substr(0, digits.find_last_not_of(".0") + 1);
}

}  // namespace

Instant Instant::of_ticks(std::int64_t ticks, std::int64_t per_unit) {
  const std::int64_t borrowed = ticks % per_unit < 0 ? 1 : 0;
  return {ticks / per_unit - borrowed,
          (ticks % per_unit + borrowed * per_unit) * (kBillion / per_unit)};
}

std::optional<Instant> Instant::of_number(std::string_view text) {
  const std::size_t point = std::min(text.find('.'), text.size());
  std::string_view decimals = text.substr(std::min(point + 1, text.size()));
  const std::int64_t billionths = take_billionths(decimals);
  const auto whole = parse<std::int64_t>(text.substr(0, point));
  if (whole && decimals.empty() && (billionths == 0 || !text.starts_with('-'))) {
    return Instant{*whole, billionths};
  }
  const std::optional<double> number = parse<double>(text);
  if (!number || !(std::abs(*number) < 0x1p63)) return std::nullopt;
  const double floor = std::floor(*number);
  return Instant{static_cast<std::int64_t>(floor),
                 std::min<std::int64_t>(std::llround((*number - floor) * kBillion), kBillion - 1)};
}

std::optional<Instant> Instant::of_date(std::string_view text) {
  const std::string terminated(text);
  std::string_view rest = terminated;
  std::tm parts{};
  const auto take = [&](const char* format) {
    std::tm taken = parts;
    const char* end = ::strptime(rest.data(), format, &taken);  // NOLINT(*-stringview-data-usage)
    if (end == nullptr) return false;
    rest.remove_prefix(end - rest.data());
    parts = taken;
    return true;
  };
  // With fewer digits of the year, 17/05/24 would pass.
  if (text.find_first_not_of("0123456789") != 4 || !(take("%Y-%m-%d") || take("%Y/%m/%d"))) {
    return std::nullopt;
  }
  std::int64_t billionths = 0;
  if (take("T%H:%M") || take(" %H:%M")) {
    if (take(":%S") && take(".")) billionths = take_billionths(rest);
    if (!take(" UTC")) take(" %z");
  }
  const std::chrono::year_month_day day =
      std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (!rest.empty() || !day.ok()) return std::nullopt;
  const std::int64_t zone = parts.tm_gmtoff;
  return Instant{::timegm(&parts) - zone, billionths};
}

Instant Instant::of(std::string_view text) {
  if (const std::optional<Instant> number = of_number(text)) return *number;
  if (const std::optional<Instant> date = of_date(text)) return *date;
  throw InputError(
      "a time should be a number, or a date such as 2024-05-17 or 2024-05-17T08:30:00Z, but is "
      "'{}'",
      text);
}

std::string Instant::number() const {
  if (whole >= 0 || billionths == 0) return fmt::format("{}{}", whole, decimals_of(billionths));
  return fmt::format("-{}{}", -(whole + 1), decimals_of(kBillion - billionths));
}

std::string Instant::date() const {
  if (whole < kYear0 || whole >= kYear10000) {
    throw InputError("a date lies {} seconds from 1970, outside the years 0 to 9999", whole);
  }
  const std::time_t seconds = whole;
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  return fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}{}", parts.tm_year + 1900,
                     parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     decimals_of(billionths));
}

double Instant::since(Instant earlier) const {
  // Unsigned, since the difference may need all 64 bits.
  const std::uint64_t units =
      static_cast<std::uint64_t>(whole) - static_cast<std::uint64_t>(earlier.whole);
  return static_cast<double>(units) +
         static_cast<double>(billionths - earlier.billionths) / kBillion;
}

}  // namespace troupe::data
