#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/file.h"

namespace troupe::data {

/// Sorts more records than memory holds, by the bytes of their keys. Records with equal keys keep
/// the order in which they were added. It writes sorted runs to a scratch file and merges them in
/// one pass, so the disk holds each record once.
class ExternalSort {
 public:
  using Visitor = std::function<void(std::string_view key, std::string_view value)>;

  /// Records that fit in `memory` bytes never reach the folder.
  ExternalSort(Path scratch_folder, std::size_t memory)
      : scratch_folder_(std::move(scratch_folder)), memory_(memory) {}

  void add(std::string_view key, std::string_view value);

  /// Visits all records in order.
  void finish(const Visitor& visit) &&;

 private:
  void sort_held();
  void spill();

  Path scratch_folder_;
  std::size_t memory_;
  std::string held_;                 ///< Records: the two sizes, the key, the value.
  std::vector<std::size_t> starts_;  ///< Of those.
  std::optional<File> scratch_;
  std::vector<std::int64_t> run_bounds_{0};
};

}  // namespace troupe::data
