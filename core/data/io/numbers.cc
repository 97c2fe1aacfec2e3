#include "core/data/io/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/error.h"
#include "core/base/parse.h"
#include "core/data/io/instant.h"
#include "core/data/io/text.h"

namespace troupe::data {

double number_in_cell(std::string_view cell, std::string_view column) {
  constexpr std::string_view kMinusSign = "\u2212";
  constexpr std::array<std::string_view, 6> kNoValue{"", "na", "n/a", "#n/a", "null", "none"};
  std::optional<double> number = parse<double>(cell);
  if (!number && cell.starts_with(kMinusSign)) {
    number = parse<double>(fmt::format("-{}", cell.substr(kMinusSign.size())));
  }
  if (number) return *number;
  const std::string word = lowercase(cell);
  if (std::ranges::count(kNoValue, word) > 0) return std::nan("");
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (const std::optional<Instant> date = Instant::of_date(cell)) {
    return number_in_cell(date->number(), column);
  }
  throw InputError(
      "'{}' should be a number, but is '{}'{}", column, cell,
      cell.find(',') == std::string::npos ? "" : "; write it with a decimal point and no comma");
}

}  // namespace troupe::data
