#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/raw_key.h"
#include "core/optim/weights.h"
#include "core/tensor/ids.h"

namespace troupe {

/// The rows of a table that has no vocabulary, by raw key, in host memory. A key that has no row
/// reads as zeros, and gets one in the update that admits it.
///
/// Keys fall into a fixed number of buckets, each with its share of the capacity, and a table is
/// split over its owners by bucket. So what is admitted and evicted does not depend on the owners.
class KeyedTable {
 public:
  using Id = RawKey;

  static Index bucket_count(const Admission& admission);
  /// It rises with the key's hash.
  static Index bucket_of(RawKey key, Index buckets) {
    return static_cast<Index>((key.hash() >> 32) * buckets >> 32);
  }

  /// About what the index takes for each key that it knows, admitted or not.
  static constexpr Index kIndexBytes = 56;
  /// At a capacity, so many keys for each row may wait for admission.
  static constexpr Index kWaitingKeys = 4;

  /// Holds the keys of these buckets, and at first none.
  KeyedTable(const ParameterSpec& spec, RowRange buckets, Device& device, RowStorage storage = {});

  /// Rows get their first values as they are admitted, so one that is restored needs this too.
  void initialize(RandomKey seed, Stream& /*stream*/) { seed_ = seed; }
  void load(const SafetensorsReader& saved, Stream& stream);
  void prepare(const OptimizerOptions& optimizer, Stream& stream) {
    rows_.prepare(optimizer, stream);
  }

  [[nodiscard]] const ParameterSpec& spec() const { return rows_.spec(); }
  [[nodiscard]] RowRange range() const { return range_; }

  void read_rows(std::span<const RawKey> keys, View out, Stream& stream) const;
  void read_cached_rows(std::span<const RawKey> keys, View out) const {
    rows_.read_cached_rows(rows_of(keys), out);
  }
  /// `keys` are distinct, and their order does not matter.
  void update_rows(std::span<const RawKey> keys, ConstView gradient,
                   const OptimizerOptions& optimizer, StepSize size, Stream& stream);

  // See Weights. Keys are admitted on the host, which must therefore know whether a step counts.
  static bool can_update_ahead(const OptimizerOptions& /*optimizer*/, double /*rate*/) {
    return false;
  }
  void conclude_update(bool was_skipped) { rows_.conclude_update(was_skipped); }
  void use_cache(Index rows, Stream& device, Stream& host);
  [[nodiscard]] RowCache* cache() const { return rows_.cache(); }
  void prefetch(std::span<const RawKey> keys) const { rows_.prefetch(rows_of(keys)); }

  /// For the bucket at a place in the range: how many keys have rows, and those in saved order.
  [[nodiscard]] Index row_count(Index place) const { return buckets_[place].rows; }
  [[nodiscard]] std::vector<RawKey> keys(Index place) const;

  // For checkpoints.

  /// A row's place means nothing outside this table.
  [[nodiscard]] Weights& rows() { return rows_; }
  /// A key, with the place of its row if it has one.
  using KeyVisitor = std::function<void(const KeyRecord&, std::optional<Index>)>;

  /// All the keys of the bucket at a place.
  void for_each_key(Index place, const KeyVisitor& visit) const;

  void track_changes();
  /// The keys that were updated or forgotten since that call, in every `parts`-th bucket.
  void for_each_change(Index part, Index parts, const KeyVisitor& visit) const;

  /// Takes the keys of its own buckets, but for those that a `newer` checkpoint had. Those in a
  /// chunk without values wait for admission.
  void restore(const RowChunk& chunk, Stream& stream, const DistinctIds<RawKey>& newer = {});

  [[nodiscard]] bool holds(RawKey key) const { return place_of(key) < range_.count; }

 private:
  static constexpr Index kNoRow = -1;

  struct Entry {
    Index row = kNoRow;
    std::uint32_t last_step = 0;
    std::uint32_t steps_seen = 0;
  };

  struct Bucket {
    Entry& add(RawKey key);

    DistinctIds<RawKey> keys;
    std::vector<Entry> entries;  ///< By the key's number.
    Index rows = 0;
    Index capacity = 0;
  };

  [[nodiscard]] Index place_of(RawKey key) const;
  [[nodiscard]] Index row_of(RawKey key) const;
  [[nodiscard]] std::vector<Index> rows_of(std::span<const RawKey> keys) const;
  void admit(Bucket& bucket, std::vector<RawKey> keys, std::uint32_t step, Stream& stream);
  void forget(Bucket& bucket, Index count, bool with_rows, std::uint32_t step);
  void give_row(Bucket& bucket, RawKey key, std::span<double> values, Stream& stream);

  Admission admission_;
  RowRange range_;
  RandomKey seed_;
  std::vector<Bucket> buckets_;
  Weights rows_;
  std::vector<Index> free_rows_;
  Tensor admitted_gradient_;
  std::optional<DistinctIds<RawKey>> changed_keys_;  ///< If they are tracked.
};

}  // namespace troupe
