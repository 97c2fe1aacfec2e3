#pragma once

// The arguments of the kernels of multi-head attention. See kernels.h for what all kernels promise.

#include <cstdint>
#include <string_view>

#include "core/base/random.h"
#include "kernels/view.h"

namespace troupe {

/// Which keys a query is scored against. The heads lie side by side in a row.
struct AttentionPattern {
  Index heads = 1;
  Index key_heads = 1;  ///< Of the keys and the values. Each serves a run of the queries' heads.
  bool causal = false;  ///< No key after the query's position.
  Index window = 0;     ///< If not 0, no key farther away than this.
  /// If not 0, a sequence is cut after every so many rows, and no key lies in another segment. The
  /// op does the cutting, so to a kernel each segment is a sequence.
  Index segment = 0;

  bool operator==(const AttentionPattern&) const = default;

  [[nodiscard]] constexpr Index group() const { return heads / key_heads; }
  /// The query at position p sees the keys from p - before() to p + after().
  [[nodiscard]] constexpr Index before() const { return window > 0 ? window : Index{1} << 40; }
  [[nodiscard]] constexpr Index after() const { return causal ? 0 : before(); }
};

namespace kernels {

/// Each sequence of queries attends to the sequence of keys that has its number.
struct SequencePairs {
  Index count = 0;
  const Index* query_offsets = nullptr;  ///< [count + 1]
  const Index* key_offsets = nullptr;    ///< [count + 1]
};

/// A weight's fate follows from `key`, the key of its query's row, its head and its key's position.
struct WeightDropout {
  double rate = 0;
  RandomKey key;
  const RandomKey* row_keys = nullptr;  ///< For each query. It is not read at a rate of 0.

  [[nodiscard]] constexpr RandomKey key_of(Index query, Index head) const {
    return key.with(row_keys[query].bits()).with(head);
  }
  /// A weight is dropped if the `column_bits` of its position are below this.
  [[nodiscard]] constexpr std::uint32_t threshold() const {
    return static_cast<std::uint32_t>(rate * 0x1p32);
  }
};

struct MultiHeadInputs {
  ConstView queries;  ///< [queries, heads * size]
  ConstView keys;     ///< [keys, key_heads * size], as are the values.
  ConstView values;
  AttentionPattern pattern;
  SequencePairs sequences;
  WeightDropout dropout;

  [[nodiscard]] constexpr Index head_size() const { return queries.cols / pattern.heads; }
};

/// For each query and head, the values' mean, weighted by softmax(query . key / sqrt(size)). No
/// keys give zeros. The weights exist only a tile at a time, so memory is linear in the lengths.
struct MultiHeadAttention {
  static constexpr std::string_view kName = "multi_head_attention";
  MultiHeadInputs in;
  View out;          ///< Like the queries.
  View log_sum_exp;  ///< [queries, heads], from which the gradient finds the weights again.
};

struct MultiHeadGradient {
  static constexpr std::string_view kName = "multi_head_gradient";
  MultiHeadInputs in;
  ConstView d_out;
  ConstView out;
  ConstView log_sum_exp;
  View d_queries;
  View d_keys;
  View d_values;
};

/// For each hypothesis of a search, the rows of a cache that its earlier steps wrote, oldest first.
struct Ancestry {
  const Index* rows = nullptr;  ///< [hypotheses, steps]
  Index steps = 0;
};

/// One step of causal attention. A query attends to its ancestors in the caches, and to the key and
/// the value in its own row.
struct CachedAttention {
  static constexpr std::string_view kName = "cached_attention";
  ConstView queries;
  ConstView keys;
  ConstView values;
  ConstView cached_keys;
  ConstView cached_values;
  AttentionPattern pattern;
  Ancestry ancestry;
  View out;
};

}  // namespace kernels
}  // namespace troupe
