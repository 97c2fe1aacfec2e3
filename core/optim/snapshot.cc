#include "core/optim/snapshot.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/base/activity.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

void gather_to_host(ConstView source, std::span<const Index> places, View out, Stream& stream) {
  if (out.bytes() == 0) return;
  if (stream.device().is_host()) {
    return stream.launch(kernels::GatherRows{source, places.data(), out});
  }
  Tensor rows(stream.device(), out.dtype, out.rows, out.cols);
  stream.launch(kernels::GatherRows{source, stream.stage(places), rows.view()});
  stream.download(rows.view(), out.data);
}

}  // namespace

Snapshot::Snapshot(Weights& weights, Portion portion, Stream& stream)
    : weights_(weights),
      stream_(stream),
      scale_(weights.scale()),
      is_unread_(weights.range().count) {
  const RowRange mine = RowRange::cut(weights.range().count, portion.part, portion.parts);
  std::fill_n(is_unread_.begin() + mine.first, mine.count, true);
  unread_rows_ = mine.count;
  cursor_ = mine.first;
  begin();
}

Snapshot::Snapshot(KeyedTable& table, Portion portion, Stream& stream)
    : weights_(table.rows()),
      stream_(stream),
      scale_(weights_.scale()),
      records_(weights_.range().count),
      is_unread_(records_.size()) {
  const auto waiting = std::make_shared<std::vector<KeyRecord>>();
  for (Index bucket = portion.part; bucket < table.range().count; bucket += portion.parts) {
    table.for_each_key(bucket, [&](const KeyRecord& record, std::optional<Index> row) {
      note_progress();
      if (!row) return waiting->push_back(record);
      records_[*row] = record;
      is_unread_[*row] = true;
      ++unread_rows_;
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
    std::vector<Index> places;
    for (const Index most = ceil_div(kChunkBytes, row_bytes());
         std::ssize(places) < std::min(most, unread_rows_); ++cursor_) {
      if (is_unread_[cursor_]) places.push_back(cursor_);
    }
    preserve(places);
  }
  RowChunk chunk = std::move(ready_.front());
  ready_.pop_front();
  backlog_bytes_ -= chunk.bytes();
  return chunk;
}

void Snapshot::preserve(std::span<const Index> places) {
  if (unread_rows_ == 0) return;
  std::vector<Index> unread;
  for (const Index place : places) {
    if (place >= std::ssize(is_unread_) || !is_unread_[place]) continue;
    is_unread_[place] = false;
    unread.push_back(place);
  }
  unread_rows_ -= std::ssize(unread);
  if (!unread.empty()) enqueue(read(unread));
}

void Snapshot::enqueue(RowChunk chunk) {
  backlog_bytes_ += chunk.bytes();
  ready_.push_back(std::move(chunk));
}

RowChunk Snapshot::read(std::span<const Index> places) const {
  const bool is_keyed = weights_.spec().admission.has_value();
  const Index width = is_keyed ? RowChunk::kWidthOf<KeyRecord> : 1;
  const Index rows = std::ssize(places);
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would first fill it with zeros.
  const auto memory = std::make_shared_for_overwrite<Index[]>(
      rows * (width + ceil_div(row_bytes(), Index{sizeof(Index)})));
  for (Index row = 0; row < rows; ++row) {
    if (is_keyed) {
      std::memcpy(&memory[row * width], &records_[places[row]], sizeof(KeyRecord));
    } else {
      memory[row] = weights_.range().row(places[row]);
    }
  }
  auto* next = reinterpret_cast<std::byte*>(memory.get());
  RowChunk chunk{
      weights_.spec().name, scale_, {next, DType::kInt64, rows, width, width}, {}, memory};
  next += chunk.ids.bytes();
  for (int index = 0; const ConstView stored : weights_.stored()) {
    const View out{next, weights_.spec().dtype, rows, stored.cols, stored.cols};
    gather_to_host(stored, places, out, stream_);
    chunk.parts.at(index++) = out;
    next += out.bytes();
  }
  return chunk;
}

Index Snapshot::row_bytes() const {
  const auto [values, first, second] = weights_.stored();
  return values.row_bytes() + first.row_bytes() + second.row_bytes();
}

}  // namespace troupe
