#include "launcher/shipped_configs.h"

#include "launcher/machine.h"

namespace troupe::launcher {

Path shipped_folder() {
  return (Path(this_program()).parent_path() / TROUPE_SHIPPED_FOLDER).lexically_normal();
}

std::string find_config(const std::string& path) {
  std::error_code ignored;  // Reading the config will report it.
  if (!path.starts_with("configs/") || std::filesystem::exists(path, ignored)) return path;
  const Path shipped = shipped_folder() / path;
  return std::filesystem::exists(shipped, ignored) ? shipped.string() : path;
}

}  // namespace troupe::launcher
