#include "core/data/encode/token_table.h"

#include <algorithm>
#include <utility>

namespace troupe::data {

Index TokenTable::insert(std::uint64_t key, std::string_view token) {
  note_progress();
  if (2 * tokens_.size() >= slots_.size()) {
    const std::vector<Slot> before = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    --shift_;
    for (const Slot& slot : before) {
      if (slot.id != kFree) put(slot);
    }
  }
  const Index id = std::ssize(tokens_);
  tokens_.emplace_back(token);
  put({key, id});
  return id;
}

void TokenTable::put(Slot slot) {
  std::size_t place = home_of(slot.key);
  while (slots_[place].id != kFree) place = (place + 1) & (slots_.size() - 1);
  slots_[place] = slot;
}

void TokenTable::clear() {
  tokens_.clear();
  std::ranges::fill(slots_, Slot());
}

}  // namespace troupe::data
