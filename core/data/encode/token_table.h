#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/random.h"

namespace troupe::data {

/// Numbers distinct tokens from 0, in the order in which they first come. Every token of the data
/// passes through one, so a short token is found in one read of memory.
class TokenTable {
 public:
  Index add(std::string_view token) { return add(key_of(token), token); }

  /// Adds the token of each place of `ids`. Slots are fetched some tokens ahead.
  template <class TokenAt>
  void add_each(const TokenAt& token_at, std::span<Index> ids) {
    std::array<std::uint64_t, 32> keys{};
    for (std::size_t first = 0; first < ids.size(); first += keys.size()) {
      const std::size_t count = std::min(keys.size(), ids.size() - first);
      for (std::size_t at = 0; at < count; ++at) {
        keys[at] = key_of(token_at(first + at));
        __builtin_prefetch(&slots_[home_of(keys[at])]);
      }
      for (std::size_t at = 0; at < count; ++at) {
        ids[first + at] = add(keys[at], token_at(first + at));
      }
    }
  }

  [[nodiscard]] std::optional<Index> find(std::string_view token) const {
    const Index id = slots_[place_of(key_of(token), token)].id;
    return id == kFree ? std::nullopt : std::optional(id);
  }

  [[nodiscard]] const std::vector<std::string>& tokens() const { return tokens_; }

  /// Keeps the memory.
  void clear();

 private:
  static constexpr Index kFree = -1;
  static constexpr std::size_t kLongestExact = 7;

  struct Slot {
    std::uint64_t key = 0;
    Index id = kFree;
  };

  /// A short token's bytes and their count, or a longer one's hash under a byte of ones.
  static std::uint64_t key_of(std::string_view token) {
    const std::size_t size = token.size();
    if (size > kLongestExact) return hash_text(token) | std::uint64_t{0xFF} << 56;
    if (size == 0) return 0;
    const auto bytes_at = [](const char* from, std::size_t at, std::size_t count) {
      std::uint64_t bytes = 0;
      std::memcpy(&bytes, from + at, count);
      return bytes << (8 * at);
    };
    // Sizes cannot be predicted, so reads that overlap cover them all with no branch.
    const char* const own = token.data();
    const std::array<const char*, 2> words{"\0\0\0", own};
    const char* const word = words[size / 4];
    return size << 56 | bytes_at(own, 0, 1) | bytes_at(own, size / 2, 1) |
           bytes_at(own, size - 1, 1) | bytes_at(word, 0, 4) |
           bytes_at(word, size / 4 * (size % 4), 4);
  }

  Index add(std::uint64_t key, std::string_view token) {
    const Index id = slots_[place_of(key, token)].id;
    return id == kFree ? insert(key, token) : id;
  }

  [[nodiscard]] std::size_t home_of(std::uint64_t key) const {
    return (key ^ key >> 29) * 0x9E3779B97F4A7C15 >> shift_;
  }

  /// The token's slot, or the free one that it would take.
  [[nodiscard]] std::size_t place_of(std::uint64_t key, std::string_view token) const {
    for (std::size_t place = home_of(key);; place = (place + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[place];
      if (slot.id == kFree ||
          (slot.key == key && (token.size() <= kLongestExact || tokens_[slot.id] == token))) {
        return place;
      }
    }
  }

  Index insert(std::uint64_t key, std::string_view token);
  void put(Slot slot);

  std::vector<std::string> tokens_;
  /// By open addressing; a power of two, at most half full.
  std::vector<Slot> slots_ = std::vector<Slot>(2);
  int shift_ = 63;
};

}  // namespace troupe::data
