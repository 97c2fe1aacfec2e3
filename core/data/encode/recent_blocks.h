#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/base/dtype.h"

namespace troupe::data {

/// Keeps what was read of the blocks that were used last. A hit only notes the time, since there is
/// one for every example.
template <class Content>
class RecentBlocks {
 public:
  using Pointer = std::shared_ptr<const Content>;

  template <class Read>
  const Pointer& get(Index block, Index capacity, const Read& read) {
    if (block >= std::ssize(slots_)) slots_.resize(block + 1, kNowhere);
    if (slots_[block] == kNowhere) admit(block, capacity, read());
    Kept& kept = kept_[slots_[block]];
    kept.last_use = ++clock_;
    return kept.content;
  }

  /// `blocks` are rising.
  void keep_only(std::span<const Index> blocks) {
    for (const Kept& kept : kept_) slots_[kept.block] = kNowhere;
    std::erase_if(
        kept_, [&](const Kept& kept) { return !std::ranges::binary_search(blocks, kept.block); });
    for (std::int32_t slot = 0; const Kept& kept : kept_) slots_[kept.block] = slot++;
  }

 private:
  static constexpr std::int32_t kNowhere = -1;

  struct Kept {
    Index block = 0;
    Index last_use = 0;
    Pointer content;
  };

  void admit(Index block, Index capacity, Content content) {
    auto slot = kept_.end();
    if (std::ssize(kept_) < capacity) {
      slot = kept_.emplace(slot);
    } else {
      slot = std::ranges::min_element(kept_, {}, &Kept::last_use);
      slots_[slot->block] = kNowhere;
    }
    *slot = {block, 0, std::make_shared<const Content>(std::move(content))};
    slots_[block] = static_cast<std::int32_t>(slot - kept_.begin());
  }

  std::vector<std::int32_t> slots_;  ///< By block, its place in `kept_`.
  std::vector<Kept> kept_;
  Index clock_ = 0;
};

}  // namespace troupe::data
