#pragma once

#include <map>
#include <string>
#include <string_view>

namespace troupe {

/// Values by name.
using Facts = std::map<std::string, std::string>;

/// Such as "the seed is 1 here and 2 there", for the first few that differ. Empty if none does.
std::string differences(const Facts& first, std::string_view first_place, const Facts& second,
                        std::string_view second_place);

}  // namespace troupe
