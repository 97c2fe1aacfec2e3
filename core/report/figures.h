#pragma once

// Numbers and tables as people read them.

#include <string>
#include <vector>

namespace troupe {

/// A line for each row, with the cells in columns.
std::string align(std::vector<std::vector<std::string>> rows);

/// Such as "950", "12.3k" or "4.56M".
std::string format_count(double count);

/// Such as "950 B", "12.3 KiB" or "4.56 GiB".
std::string format_bytes(double bytes);

/// Such as "0:07" or "1:02:03".
std::string format_duration(double seconds);

}  // namespace troupe
