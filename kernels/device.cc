#include "kernels/device.h"

#include <map>
#include <mutex>

namespace troupe {

std::size_t KernelTable::slot_named(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, std::size_t> slots;
  const std::scoped_lock lock(mutex);
  return slots.try_emplace(std::string(name), slots.size()).first->second;
}

}  // namespace troupe
