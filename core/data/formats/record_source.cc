#include "core/data/formats/record_source.h"

#include <fmt/core.h>

namespace troupe::data {

std::string Doubt::message() const {
  if (file.empty()) return text;
  return fmt::format("{}:{}: {}{}", file, first_line, text,
                     count == 1 ? "" : fmt::format(" ({} times in all)", count));
}

}  // namespace troupe::data
