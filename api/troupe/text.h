#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace troupe::api {

/// The lines of a text file, plain or gzip, in UTF-8 however it was saved.
std::vector<std::string> read_lines(const std::filesystem::path& file);

}  // namespace troupe::api
