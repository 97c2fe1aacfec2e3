#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace troupe {

/// log(exp(a) + exp(b) + ...) with bits that depend on neither the order nor the grouping of the
/// terms. Each is rounded alone, to 2^-46 of itself, and added as a whole number to the bin of its
/// magnitude. The bins lie at fixed places, and only the highest few are kept, so a term that is
/// dropped is dropped in any order. It may be sent as bytes.
class ExactLogSumExp {
 public:
  void add(double term);
  void merge(const ExactLogSumExp& other);

  /// NaN if a term was NaN or far too large.
  [[nodiscard]] double value() const;

 private:
  __extension__ using Bin = unsigned __int128;

  void add_to_bin(std::int64_t bin, Bin amount);

  std::array<Bin, 5> bins_{};  ///< The highest first.
  std::int64_t highest_ = std::numeric_limits<std::int64_t>::min() / 2;
  std::int64_t faults_ = 0;
};

}  // namespace troupe
