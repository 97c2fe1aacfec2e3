#pragma once

#include <string_view>

#include "core/base/file.h"

namespace troupe::test {

/// A folder that goes away with its contents.
class TempFolder {
 public:
  TempFolder();
  TempFolder(TempFolder&&) = delete;
  ~TempFolder();

  [[nodiscard]] Path operator/(std::string_view name) const { return path_ / name; }

  /// Returns the file's path.
  Path write(std::string_view name,
             std::string_view content) const;  // NOLINT(modernize-use-nodiscard)

 private:
  Path path_;
};

}  // namespace troupe::test
