#include "dist/shard/held_rows.h"

#include <algorithm>
#include <numeric>

#include "core/optim/saved_keyed_table.h"

namespace troupe {
namespace {

/// The first and the end of a tensor's rows that reach into the range.
std::pair<Index, Index> rows_within(const SafetensorsLayout& layout, const TensorInfo& tensor,
                                    ByteRange range) {
  const ByteRange all = layout.bytes_of(tensor.name);
  const Index begin = std::max(range.begin, all.begin) - all.begin;
  const Index end = std::min(range.end, all.end) - all.begin;
  if (begin >= end) return {};
  return {begin / tensor.row_bytes(), ceil_div(end, tensor.row_bytes())};
}

/// Returns the room for the rows' bytes.
std::byte* add_run(const SafetensorsLayout& layout, const TensorInfo& tensor, RowRange rows,
                   FileRows& found) {
  const Index row_bytes = tensor.row_bytes();
  found.runs.push_back({layout.bytes_of(tensor.name).begin + rows.first * row_bytes,
                        rows.step * row_bytes, row_bytes, rows.count});
  found.bytes.resize(found.bytes.size() + rows.count * row_bytes);
  return found.bytes.data() + found.bytes.size() - rows.count * row_bytes;
}

template <class Table>
void download_rows(const Table& table, std::span<const typename Table::Id> ids, Stream& stream,
                   std::byte* host) {
  const ParameterSpec& spec = table.spec();
  Tensor rows(stream.device(), spec.dtype, std::ssize(ids), spec.cols());
  table.read_rows(ids, rows.view(), stream);
  stream.download(rows.view(), host);
  check_finite({host, spec.dtype, std::ssize(ids), spec.cols(), spec.cols()}, spec.name);
}

std::vector<Index> bucket_starts(const RouteContext& context, int parameter,
                                 const Admission& admission, const Loan& loan) {
  const Plan& plan = context.plan;
  const Owners holders{plan.owners(parameter).first, plan.parts(parameter)};
  const auto share_of = [&](int rank) {
    return holders.contains(rank) ? plan.share_of(context.inventory, parameter, rank) : RowRange();
  };
  std::vector<Index> mine;
  for (Index place = 0; place < share_of(context.rank()).count; ++place) {
    mine.push_back(std::get<KeyedTable*>(loan.share)->row_count(place));
  }
  std::vector<Index> counts;
  for (int rank = 0; rank < plan.cluster.ranks(); ++rank) counts.push_back(share_of(rank).count);
  const std::vector<Index> all =
      context.ranks.allgather<Index>(mine, counts, "the sizes of a saved table");

  std::vector<Index> starts(KeyedTable::bucket_count(admission) + 1);
  auto next = all.begin();
  for (int rank = 0; rank < plan.cluster.ranks(); ++rank) {
    for (Index place = 0; place < counts[rank]; ++place) {
      starts[share_of(rank).row(place) + 1] = *next++;
    }
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

}  // namespace

void FileRows::copy_into(ByteRange range, std::span<std::byte> window) const {
  for (const std::byte* row = bytes.data(); const auto& [first, stride, row_bytes, rows] : runs) {
    for (Index offset = first; offset < first + rows * stride; offset += stride, row += row_bytes) {
      const Index begin = std::max(offset, range.begin);
      const Index end = std::min(offset + row_bytes, range.end);
      std::copy_n(row + (begin - offset), end - begin, window.begin() + (begin - range.begin));
    }
  }
}

HeldRows::HeldRows(const RouteContext& context, std::span<const Loan> loans)
    : context_(context), loans_(loans), layout_(find_tensors()) {}

std::vector<TensorInfo> HeldRows::find_tensors() {
  std::vector<TensorInfo> tensors;
  for (int parameter = 0; parameter < std::ssize(loans_); ++parameter) {
    const ParameterSpec& spec = context_.spec(parameter);
    if (!spec.admission) {
      tensors.push_back({spec.name, spec.dtype, spec.shape});
      continue;
    }
    const std::vector<Index>& starts = bucket_starts_[spec.name] =
        bucket_starts(context_, parameter, *spec.admission, loans_[parameter]);
    tensors.push_back(SavedKeyedTable::keys_info(spec, starts.back()));
    tensors.push_back(SavedKeyedTable::values_info(spec, starts.back()));
  }
  return tensors;
}

template <class Visit>
void HeldRows::for_buckets(const KeyedTable& share, const TensorInfo& tensor, ByteRange range,
                           const Visit& visit) {
  const std::vector<Index>& starts = bucket_starts_.at(share.spec().name);
  const auto [first, end] = rows_within(layout_, tensor, range);
  const Index first_bucket = std::ranges::upper_bound(starts, first) - starts.begin() - 1;
  for (Index place = share.range().places_below(first_bucket); place < share.range().count;
       ++place) {
    const Index start = starts[share.range().row(place)];
    if (start >= end) break;
    if (last_bucket_.table != &share || last_bucket_.place != place) {
      last_bucket_ = {&share, place, share.keys(place)};
    }
    const Index from = std::max(start, first);
    const Index count = std::min(start + std::ssize(last_bucket_.keys), end) - from;
    if (count > 0) visit(from, std::span(last_bucket_.keys).subspan(from - start, count));
  }
}

FileRows HeldRows::within(ByteRange range) {
  FileRows found;
  for (int parameter = 0; parameter < std::ssize(loans_); ++parameter) {
    if (context_.plan.is_replicated(parameter) && context_.rank() != 0) continue;
    loans_[parameter].visit(
        [&](const auto& share, Stream& stream) { add_rows(share, stream, range, found); });
  }
  return found;
}

void HeldRows::add_rows(const Weights& share, Stream& stream, ByteRange range,
                        FileRows& found) const {
  const TensorInfo tensor{share.spec().name, share.spec().dtype, share.spec().shape};
  const auto [first, end] = rows_within(layout_, tensor, range);
  const RowRange own = share.range();
  std::vector<Index> places(own.places_below(end) - own.places_below(first));
  if (places.empty()) return;
  std::iota(places.begin(), places.end(), own.places_below(first));
  const RowRange rows{own.row(places.front()), own.step, std::ssize(places)};
  download_rows(share, places, stream, add_run(layout_, tensor, rows, found));
}

void HeldRows::add_rows(const KeyedTable& share, Stream& stream, ByteRange range, FileRows& found) {
  const Index rows = bucket_starts_.at(share.spec().name).back();
  const TensorInfo of_keys = SavedKeyedTable::keys_info(share.spec(), rows);
  for_buckets(share, of_keys, range, [&](Index first, std::span<const RawKey> keys) {
    std::ranges::copy(std::as_bytes(keys),
                      add_run(layout_, of_keys, {first, 1, std::ssize(keys)}, found));
  });
  const TensorInfo of_values = SavedKeyedTable::values_info(share.spec(), rows);
  for_buckets(share, of_values, range, [&](Index first, std::span<const RawKey> keys) {
    download_rows(share, keys, stream,
                  add_run(layout_, of_values, {first, 1, std::ssize(keys)}, found));
  });
}

}  // namespace troupe
