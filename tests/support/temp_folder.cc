#include "tests/support/temp_folder.h"

#include <cstdlib>

#include "core/base/error.h"

namespace troupe::test {

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "troupe-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw Error("cannot make {}", name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path TempFolder::write(std::string_view name, std::string_view content) const {
  File::create(path_ / name).write(content);
  return path_ / name;
}

}  // namespace troupe::test
