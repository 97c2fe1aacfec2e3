#pragma once

#include <functional>
#include <vector>

#include "core/data/formats/format.h"

namespace troupe::data {

/// Some or all of the examples in some files.
struct Source {
  std::vector<Path> files;
  /// Takes or leaves an example by a key, as a rule its number. Without one, all are taken.
  std::function<bool(std::uint64_t)> takes;
  /// Of a history, so many of the last items are left out, and with them an example that has no
  /// more.
  std::size_t dropped_items = 0;
  Split split = Split::kEvaluation;

  [[nodiscard]] std::vector<Part> parts(const Format& format, std::int64_t bytes) const;
  /// On one thread, and with a string for each token.
  void for_each_example(const Format& format,
                        const std::function<void(const Example&)>& visit) const;
};

/// Whether an example is in a dev set that is split off at this share. It is the same for every
/// seed.
bool is_held_out(std::uint64_t key, double share);

}  // namespace troupe::data
