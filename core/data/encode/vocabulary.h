#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/data/formats/special_tokens.h"

namespace troupe::data {

/// Numbers tokens from 0, and counts them. Training needs only their number, so the tokens may stay
/// in a file until someone asks for them.
class Vocabulary {
 public:
  using Visitor = std::function<void(std::string_view token, Index count)>;

  struct Stored {
    Index size = 0;
    std::uint64_t digest = 0;
    std::function<void(Index first, Index end, const Visitor&)> read;
  };

  Vocabulary() = default;
  explicit Vocabulary(Stored stored);

  /// Returns the token's id.
  Index add(std::string_view token, Index count = 1);

  // These two read all tokens of a stored vocabulary, and keep them.
  [[nodiscard]] std::optional<Index> find(std::string_view token) const;
  [[nodiscard]] const std::vector<std::string>& tokens() const;

  // The rest keep none.
  [[nodiscard]] bool is_stored() const { return stored_ != nullptr; }
  [[nodiscard]] Index size() const;
  [[nodiscard]] Index count(Index id) const;
  [[nodiscard]] std::string token(Index id) const;
  void for_each(const Visitor& visit) const;
  /// A copy that is in memory.
  [[nodiscard]] Vocabulary loaded() const;
  /// A hash of the tokens in their order.
  [[nodiscard]] std::uint64_t digest() const;

  /// `reserved`, then at most `max_size` of the tokens seen at least `min_count` times: the
  /// commonest first, and ties in the order of their bytes.
  [[nodiscard]] Vocabulary pruned(const std::vector<std::string_view>& reserved, Index min_count,
                                  Index max_size) const;

 private:
  struct Content;
  struct OnDemand;

  [[nodiscard]] const Content& content() const;

  // At most one of the two. Copies share the content until one of them adds to it.
  std::shared_ptr<Content> content_;
  std::shared_ptr<OnDemand> stored_;
};

}  // namespace troupe::data
