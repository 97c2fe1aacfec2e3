#include "core/base/random.h"

#include <xxhash.h>

#include <cmath>
#include <numbers>

namespace troupe {

std::uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

double RandomKey::normal() const {
  const double radius = std::sqrt(-2 * std::log1p(-with(1).uniform()));
  return radius * std::cos(2 * std::numbers::pi * with(2).uniform());
}

}  // namespace troupe
