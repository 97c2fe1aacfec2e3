#include "core/data/format.h"

#include <fmt/ranges.h>

namespace troupe::data {

void Format::read_files(std::span<const Path> files, const Visitor& visit) const {
  for (const Path& path : files) {
    LineReader reader(path);
    const Cursor next = open(reader, std::nullopt);
    while (const std::optional<Example> example = next()) reader.blame([&] { visit(*example); });
  }
}

std::string Format::write(const Example& /*example*/, int /*wanted*/,
                          std::span<const std::string> answer) const {
  return fmt::format("{}\n", fmt::join(answer, " "));
}

}  // namespace troupe::data
