#include "core/optim/snapshot.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/base/activity.h"

namespace troupe {
namespace {

void read_to_host(const RowStore& store, std::span<const Index> places, const RowStore::Parts& out,
                  Stream& stream) {
  if (places.empty()) return;
  if (stream.device().is_host()) return store.read(places, out, stream);
  Tensor rows(stream.device(), out.front().dtype, std::ssize(places), store.width());
  const RowStore::Parts parts = store.split(rows.view());
  store.read(places, parts, stream);
  for (std::size_t part = 0; part < out.size(); ++part) {
    if (out[part].cols > 0) stream.download(parts[part], out[part].data);
  }
}

std::optional<std::vector<Index>> listed_places(const Weights& weights, Snapshot::Rows rows) {
  if (rows == Snapshot::Rows::kAll || weights.changes().are_all()) return std::nullopt;
  std::vector<Index> places = weights.changes().places();
  std::ranges::sort(places);
  return places;
}

}  // namespace

Snapshot::Snapshot(Weights& weights, Portion portion, Stream& stream, Rows rows)
    : weights_(weights),
      stream_(stream),
      scale_(weights.scale()),
      listed_(listed_places(weights, rows)),
      is_unread_(listed_ ? std::ssize(*listed_) : weights.range().count) {
  const RowRange mine = RowRange::cut(std::ssize(is_unread_), portion.part, portion.parts);
  std::fill_n(is_unread_.begin() + mine.first, mine.count, true);
  unread_rows_ = mine.count;
  cursor_ = mine.first;
  begin();
}

Snapshot::Snapshot(KeyedTable& table, Portion portion, Stream& stream, Rows rows)
    : weights_(table.rows()),
      stream_(stream),
      scale_(weights_.scale()),
      listed_(listed_places(weights_, rows)),
      records_(listed_ ? std::ssize(*listed_) : weights_.range().count),
      is_unread_(records_.size()) {
  const auto waiting = std::make_shared<std::vector<KeyRecord>>();
  const auto note = [&](const KeyRecord& record, std::optional<Index> row) {
    note_progress();
    if (!row) return waiting->push_back(record);
    const Index entry = entry_of(*row);
    records_.at(entry) = record;
    is_unread_[entry] = true;
    ++unread_rows_;
  };
  for (Index bucket = portion.part; !listed_ && bucket < table.range().count;
       bucket += portion.parts) {
    table.for_each_key(bucket, note);
  }
  if (rows == Rows::kChanged) {
    table.for_each_change(portion.part, portion.parts,
                          [&](const KeyRecord& record, std::optional<Index> row) {
                            if (listed_ || (!row && record.steps_seen == 0)) note(record, row);
                          });
  }
  constexpr Index kWidth = RowChunk::kWidthOf<KeyRecord>;
  enqueue({.name = table.spec().name,
           .scale = scale_,
           .ids = {reinterpret_cast<const std::byte*>(waiting->data()), DType::kInt64,
                   std::ssize(*waiting), kWidth, kWidth},
           .memory = waiting});
  begin();
}

void Snapshot::begin() {
  if (!has_chunk()) enqueue(read({}));
  weights_.set_guard([this](std::span<const Index> places) { preserve(places); });
}

RowChunk Snapshot::next_chunk() {
  if (ready_.empty()) {
    std::vector<Index> entries;
    for (const Index most = ceil_div(kChunkBytes, row_bytes());
         std::ssize(entries) < std::min(most, unread_rows_); ++cursor_) {
      if (is_unread_[cursor_]) entries.push_back(cursor_);
    }
    take(entries);
  }
  RowChunk chunk = std::move(ready_.front());
  ready_.pop_front();
  backlog_bytes_ -= chunk.bytes();
  return chunk;
}

void Snapshot::preserve(std::span<const Index> places) {
  if (unread_rows_ == 0) return;
  std::vector<Index> entries;
  for (const Index place : places) {
    if (const Index entry = entry_of(place); entry >= 0 && is_unread_[entry]) {
      entries.push_back(entry);
    }
  }
  if (!entries.empty()) take(entries);
}

void Snapshot::take(std::span<const Index> entries) {
  for (const Index entry : entries) is_unread_[entry] = false;
  unread_rows_ -= std::ssize(entries);
  enqueue(read(entries));
}

Index Snapshot::entry_of(Index place) const {
  if (!listed_) return place < std::ssize(is_unread_) ? place : -1;
  const auto found = std::ranges::lower_bound(*listed_, place);
  return found != listed_->end() && *found == place ? found - listed_->begin() : -1;
}

void Snapshot::enqueue(RowChunk chunk) {
  backlog_bytes_ += chunk.bytes();
  ready_.push_back(std::move(chunk));
}

RowChunk Snapshot::read(std::span<const Index> entries) const {
  const bool is_keyed = weights_.spec().admission.has_value();
  const Index width = is_keyed ? RowChunk::kWidthOf<KeyRecord> : 1;
  const Index rows = std::ssize(entries);
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would first fill it with zeros.
  const auto memory = std::make_shared_for_overwrite<Index[]>(
      rows * (width + ceil_div(row_bytes(), Index{sizeof(Index)})));
  std::vector<Index> places(rows);
  for (Index row = 0; row < rows; ++row) {
    places[row] = place_of(entries[row]);
    if (is_keyed) {
      std::memcpy(&memory[row * width], &records_[entries[row]], sizeof(KeyRecord));
    } else {
      memory[row] = weights_.range().row(places[row]);
    }
  }

  auto* next = reinterpret_cast<std::byte*>(memory.get());
  const ConstView ids{next, DType::kInt64, rows, width, width};
  next += ids.bytes();
  RowStore::Parts out;
  for (std::size_t part = 0; const ConstView stored : weights_.store().parts()) {
    out.at(part) = {next, weights_.spec().dtype, rows, stored.cols, stored.cols};
    next += out.at(part++).bytes();
  }
  read_to_host(weights_.store(), places, out, stream_);
  return {weights_.spec().name,     scale_, ids,
          {out[0], out[1], out[2]}, memory, weights_.is_packed()};
}

Index Snapshot::row_bytes() const {
  return weights_.store().width() * size_of(weights_.spec().dtype);
}

}  // namespace troupe
