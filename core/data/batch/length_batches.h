#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/random.h"

namespace troupe::data {

struct BatchOptions;

/// The batches of some examples, where lengths decide them: under a budget of tokens, or sorted.
/// Examples count from 0 here, as `lengths` does.
class LengthBatches {
 public:
  /// The keys of the first epoch and of the one that is wanted. Without them, nothing is shuffled.
  struct Keys {
    RandomKey first;
    RandomKey now;
  };

  LengthBatches(std::vector<std::uint32_t> lengths, const BatchOptions& options,
                std::optional<Keys> keys);
  LengthBatches(LengthBatches&&) = delete;

  /// What `size` would be. It is the same for every `Keys::now`.
  static Index count(std::vector<std::uint32_t> lengths, const BatchOptions& options,
                     std::optional<RandomKey> first_key);

  [[nodiscard]] Index size() const { return std::ssize(batches_); }
  [[nodiscard]] std::span<const Index> operator[](Index batch) const { return batches_.at(batch); }

 private:
  LengthBatches(std::vector<std::uint32_t> lengths, const BatchOptions& options);

  void cut_anew(std::optional<RandomKey> key);
  void refill(RandomKey key);
  [[nodiscard]] std::vector<std::span<Index>> cut(Index batches_in_each);

  const BatchOptions& options_;
  std::vector<std::uint32_t> lengths_;
  std::vector<Index> order_;
  std::vector<std::span<Index>> batches_;
};

/// An empty example still costs something.
inline Index cost_of(Index tokens) { return tokens > 0 ? tokens : 1; }

}  // namespace troupe::data
