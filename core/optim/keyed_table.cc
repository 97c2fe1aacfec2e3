#include "core/optim/keyed_table.h"

#include <algorithm>
#include <limits>
#include <map>

#include "core/optim/saved_keyed_table.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

constexpr Index kMostBuckets = 4096;
// Large enough that the buckets fill evenly, to within about a tenth.
constexpr Index kSmallestBucket = 1024;
constexpr Index kUnlimited = std::numeric_limits<std::int32_t>::max();
// Forgetting rebuilds a bucket, so it makes room for this share of the capacity in advance.
constexpr Index kSpareShare = 32;
constexpr Index kRowsBetweenReleases = 4096;

}  // namespace

Index KeyedTable::bucket_count(const Admission& admission) {
  return admission.capacity == 0
             ? kMostBuckets
             : std::clamp<Index>(admission.capacity / kSmallestBucket, 1, kMostBuckets);
}

KeyedTable::KeyedTable(const ParameterSpec& spec, RowRange buckets, Device& device,
                       RowStorage storage)
    : admission_(spec.admission.value_or(Admission())),
      range_(buckets),
      buckets_(buckets.count),
      rows_(spec, RowRange::all(0), device, std::move(storage)),
      admitted_gradient_(device, spec.dtype, 0, spec.cols()) {
  for (Index place = 0; place < range_.count; ++place) {
    buckets_[place].capacity =
        admission_.capacity == 0
            ? kUnlimited
            : RowRange::cut(admission_.capacity, range_.row(place), bucket_count(admission_)).count;
  }
}

void KeyedTable::load(const SafetensorsReader& saved, Stream& stream) {
  SavedKeyedTable table(spec(), saved);
  std::vector<double> values;
  for (Index row = 0; row < table.rows(); ++row) {
    if (row % kRowsBetweenReleases == 0) saved.release_pages();
    const RawKey key = table.key_of(row);
    const Index place = place_of(key);
    if (place == range_.count) continue;
    const ConstView stored = table.values().read(row, 1);
    with_real_type(spec().dtype,
                   [&]<class T>() { values.assign(stored.row<T>(0), stored.row<T>(1)); });
    give_row(buckets_[place], key, values, stream);
  }
}

void KeyedTable::read_rows(std::span<const RawKey> keys, View out, Stream& stream) const {
  rows_.read_rows(rows_of(keys), out, stream);
}

void KeyedTable::use_cache(Index rows, Stream& device, Stream& host) {
  rows_.use_cache(rows, device, host);
  admitted_gradient_ = Tensor(device.device(), spec().dtype, 0, spec().cols());
}

void KeyedTable::update_rows(std::span<const RawKey> keys, ConstView gradient,
                             const OptimizerOptions& optimizer, StepSize size, Stream& stream) {
  const auto step = static_cast<std::uint32_t>(size.step);
  std::vector<Index> rows;
  std::map<Index, std::vector<RawKey>> due;  // By bucket, for each that has a key without a row.
  for (const RawKey key : keys) {
    const Index place = place_of(key);
    Entry& entry = buckets_.at(place).add(key);
    entry.last_step = step;
    if (changed_keys_) changed_keys_->add(key);
    rows.push_back(entry.row);
    if (entry.row != kNoRow) continue;
    std::vector<RawKey>& ready = due[place];
    if (Index{++entry.steps_seen} >= admission_.after_steps) ready.push_back(key);
  }
  for (auto& [place, ready] : due) admit(buckets_[place], std::move(ready), step, stream);

  std::vector<Index> kept;
  std::vector<std::uint64_t> names;
  for (Index at = 0; at < std::ssize(keys); ++at) {
    const Index row = rows[at] == kNoRow ? row_of(keys[at]) : rows[at];
    if (row == kNoRow) continue;
    rows[kept.size()] = row;
    kept.push_back(at);
    if (rows_.is_packed()) names.push_back(keys[at].hash());
  }
  if (kept.size() < keys.size()) {
    rows.resize(kept.size());
    admitted_gradient_.resize(std::ssize(kept));
    stream.launch(
        kernels::GatherRows{gradient, stream.stage<Index>(kept), admitted_gradient_.view()});
    gradient = admitted_gradient_.view();
  }
  rows_.update_rows(rows, gradient, optimizer, size, stream, names);
}

std::vector<RawKey> KeyedTable::keys(Index place) const {
  const Bucket& bucket = buckets_[place];
  std::vector<RawKey> keys;
  for (std::size_t number = 0; number < bucket.entries.size(); ++number) {
    if (bucket.entries[number].row != kNoRow) keys.push_back(bucket.keys.ids()[number]);
  }
  std::ranges::sort(keys, {}, SavedKeyedTable::order_of);
  return keys;
}

void KeyedTable::for_each_key(Index place, const KeyVisitor& visit) const {
  const Bucket& bucket = buckets_[place];
  for (std::size_t number = 0; const auto& [row, last_step, steps_seen] : bucket.entries) {
    visit({bucket.keys.ids()[number++], last_step, steps_seen},
          row == kNoRow ? std::nullopt : std::optional(row));
  }
}

void KeyedTable::track_changes() {
  rows_.track_changes();
  changed_keys_.emplace();
}

void KeyedTable::for_each_change(Index part, Index parts, const KeyVisitor& visit) const {
  if (!changed_keys_) throw Error("the changes to '{}' were not tracked", spec().name);
  for (const RawKey key : changed_keys_->ids()) {
    const Index place = place_of(key);
    if (place % parts != part) continue;
    const std::optional<Index> number = buckets_[place].keys.find(key);
    const auto [row, last_step, steps_seen] = number ? buckets_[place].entries[*number] : Entry();
    visit({key, last_step, steps_seen}, row == kNoRow ? std::nullopt : std::optional(row));
  }
}

void KeyedTable::restore(const RowChunk& chunk, Stream& stream, const DistinctIds<RawKey>& newer) {
  if (chunk.ids.cols != RowChunk::kWidthOf<KeyRecord>) {
    throw InputError("'{}' was not saved as a table of raw keys", spec().name);
  }
  const bool has_rows = chunk.parts.front().cols > 0;
  std::vector<Index> rows;
  for (Index next = rows_.range().count;
       const auto& [key, last_step, steps_seen] : chunk.ids_as<KeyRecord>()) {
    const bool is_taken = holds(key) && (has_rows || steps_seen > 0) && !newer.find(key);
    if (has_rows) rows.push_back(is_taken ? next++ : kNoRow);
    if (!is_taken) continue;
    Bucket& bucket = buckets_[place_of(key)];
    if (bucket.keys.find(key)) throw InputError("'{}' has a key twice", spec().name);
    bucket.add(key) = {has_rows ? rows.back() : kNoRow, last_step, steps_seen};
    if (has_rows) ++bucket.rows;
  }
  rows_.restore(chunk, rows, stream);
}

KeyedTable::Entry& KeyedTable::Bucket::add(RawKey key) {
  const Index number = keys.add(key);
  return number < std::ssize(entries) ? entries[number] : entries.emplace_back();
}

Index KeyedTable::place_of(RawKey key) const {
  return range_.place_of(bucket_of(key, bucket_count(admission_)));
}

Index KeyedTable::row_of(RawKey key) const {
  const Bucket& bucket = buckets_.at(place_of(key));
  const std::optional<Index> number = bucket.keys.find(key);
  return number ? bucket.entries[*number].row : kNoRow;
}

std::vector<Index> KeyedTable::rows_of(std::span<const RawKey> keys) const {
  std::vector<Index> rows(keys.size());
  std::ranges::transform(keys, rows.begin(), [&](RawKey key) { return row_of(key); });
  return rows;
}

void KeyedTable::admit(Bucket& bucket, std::vector<RawKey> keys, std::uint32_t step,
                       Stream& stream) {
  const Index spare = bucket.capacity / kSpareShare;
  if (const Index excess = bucket.rows + std::ssize(keys) - bucket.capacity; excess > 0) {
    forget(bucket, excess + spare, /*with_rows=*/true, step);
    // If this step alone has more keys than fit, the rest go on waiting.
    std::ranges::sort(keys, {}, SavedKeyedTable::order_of);
    keys.resize(std::clamp<Index>(bucket.capacity - bucket.rows, 0, std::ssize(keys)));
  }
  const FirstValues first_values(spec(), seed_);
  std::vector<double> values;
  for (const RawKey key : keys) {
    values.clear();
    first_values.append_row(key.hash(), values);
    give_row(bucket, key, values, stream);
  }
  const Index waiting = std::ssize(bucket.entries) - bucket.rows;
  if (const Index excess = waiting - kWaitingKeys * bucket.capacity; excess > 0) {
    forget(bucket, excess + kWaitingKeys * spare, /*with_rows=*/false, step);
  }
}

// The keys that have gone unused the longest, and none of this step.
void KeyedTable::forget(Bucket& bucket, Index count, bool with_rows, std::uint32_t step) {
  const std::vector<RawKey> keys = bucket.keys.ids();
  std::vector<std::size_t> idle;
  for (std::size_t number = 0; number < keys.size(); ++number) {
    const Entry& entry = bucket.entries[number];
    if ((entry.row != kNoRow) == with_rows && entry.last_step != step) idle.push_back(number);
  }
  count = std::min(count, std::ssize(idle));
  if (count == 0) return;
  std::ranges::nth_element(idle, idle.begin() + count - 1, {}, [&](std::size_t number) {
    return std::pair(bucket.entries[number].last_step, keys[number]);
  });
  std::vector<bool> is_forgotten(keys.size());
  for (const std::size_t number : std::span(idle).first(count)) {
    is_forgotten[number] = true;
    if (changed_keys_) changed_keys_->add(keys[number]);
    if (with_rows) free_rows_.push_back(bucket.entries[number].row);
  }
  if (with_rows) bucket.rows -= count;

  bucket.keys.clear();
  for (std::size_t number = 0; number < keys.size(); ++number) {
    if (!is_forgotten[number]) {
      bucket.entries[bucket.keys.add(keys[number])] = bucket.entries[number];
    }
  }
  bucket.entries.resize(keys.size() - count);
}

void KeyedTable::give_row(Bucket& bucket, RawKey key, std::span<double> values, Stream& stream) {
  if (free_rows_.empty()) free_rows_.push_back(rows_.range().count);
  rows_.restart_row(free_rows_.back(), values, stream);
  bucket.add(key).row = free_rows_.back();
  free_rows_.pop_back();
  ++bucket.rows;
}

}  // namespace troupe
