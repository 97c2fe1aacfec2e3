#include <troupe/text.h>

#include "core/data/io/line_reader.h"

namespace troupe::api {

std::vector<std::string> read_lines(const std::filesystem::path& file) {
  data::LineReader reader(file);
  std::vector<std::string> lines;
  for (std::string line; reader.next(line);) lines.push_back(line);
  return lines;
}

}  // namespace troupe::api
