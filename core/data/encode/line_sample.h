#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace troupe::data {

/// All of some lines, or as large a random share of them as fits a budget, in their order.
class LineSample {
 public:
  explicit LineSample(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  void add(std::string line);

  [[nodiscard]] const std::vector<std::string>& lines() const { return lines_; }

 private:
  void halve();

  std::size_t most_bytes_;
  std::uint64_t seen_ = 0;
  double share_ = 1;
  std::size_t bytes_ = 0;
  std::vector<std::string> lines_;
  std::vector<double> draws_;  ///< A line is kept while its draw is below the share.
};

}  // namespace troupe::data
