#pragma once

#include <string>

#include "core/base/raw_key.h"

namespace troupe {

/// The token that gives this key. One that was too long to be held is `#` and its hash's last 30
/// hexadecimal digits, which no other key spells.
std::string token_of(RawKey key);

}  // namespace troupe
