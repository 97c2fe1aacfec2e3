#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/base/dtype.h"
#include "core/data/formats/special_tokens.h"

namespace troupe::data {

/// Numbers tokens from 0, and counts them.
class Vocabulary {
 public:
  /// Returns the token's id.
  Index add(std::string_view token, Index count = 1);

  [[nodiscard]] std::optional<Index> find(std::string_view token) const;
  [[nodiscard]] Index size() const { return std::ssize(tokens_); }
  [[nodiscard]] const std::vector<std::string>& tokens() const { return tokens_; }
  [[nodiscard]] Index count(Index id) const { return counts_[id]; }

  /// `reserved`, then at most `max_size` of the tokens seen at least `min_count` times: the
  /// commonest first, and ties in the order of their bytes.
  [[nodiscard]] Vocabulary pruned(const std::vector<std::string_view>& reserved, Index min_count,
                                  Index max_size) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
  };

  std::vector<std::string> tokens_;
  std::vector<Index> counts_;
  std::unordered_map<std::string, Index, Hash, std::equal_to<>> ids_;
};

}  // namespace troupe::data
