#include "kernels/device.h"

#include <map>
#include <mutex>

namespace troupe {
namespace {

std::size_t number_in_order_of_use(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, std::size_t> slots;
  const std::scoped_lock lock(mutex);
  return slots.try_emplace(std::string(name), slots.size()).first->second;
}

}  // namespace

KernelTable::Numbering& KernelTable::numbering() {
  static Numbering current = number_in_order_of_use;
  return current;
}

std::size_t KernelTable::slot_named(std::string_view name) { return numbering()(name); }

}  // namespace troupe
