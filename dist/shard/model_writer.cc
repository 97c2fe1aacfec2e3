#include "dist/shard/model_writer.h"

#include <algorithm>
#include <exception>
#include <map>
#include <numeric>
#include <optional>

#include "core/base/activity.h"
#include "core/optim/saved_keyed_table.h"

namespace troupe {
namespace {

constexpr Index kPieceBytes = 4 << 20;
constexpr Index kBytesBetweenSyncs = 64 << 20;

/// One rank's access to the draft. After a failure it writes no more, but the rank goes on, because
/// the others may need its rows before they can hear of it.
class Draft {
 public:
  Draft(const SafetensorsLayout& layout, Path path) : layout_(layout), path_(std::move(path)) {}

  void write(const std::string& name, Index first_row, ConstView rows) {
    if (failure_ || rows.rows == 0) return;
    try {
      if (!file_) file_.emplace(File::open_for_writing(path_));
      layout_.write_rows(*file_, name, first_row, rows);
      unsynced_bytes_ += rows.bytes();
      // One long sync at the end would look like a stall.
      if (unsynced_bytes_ >= kBytesBetweenSyncs) {
        file_->sync();
        unsynced_bytes_ = 0;
      }
      note_progress();
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
  }

  void finish() {
    if (failure_) std::rethrow_exception(failure_);
    if (file_) file_->sync();
  }

 private:
  const SafetensorsLayout& layout_;
  Path path_;
  std::optional<File> file_;
  Index unsynced_bytes_ = 0;
  std::exception_ptr failure_;
};

/// Rows in host memory.
class HostRows {
 public:
  HostRows(const ParameterSpec& spec, Index rows)
      : bytes_(rows * spec.cols() * size_of(spec.dtype)),
        view_{bytes_.data(), spec.dtype, rows, spec.cols(), spec.cols()} {}

  /// With the true values of these rows.
  template <class Table>
  HostRows(const Table& table, std::span<const typename Table::Id> ids, Stream& stream)
      : HostRows(table.spec(), std::ssize(ids)) {
    Tensor rows(stream.device(), view_.dtype, view_.rows, view_.cols);
    table.read_rows(ids, rows.view(), stream);
    stream.download(rows.view(), bytes_.data());
  }

  HostRows(HostRows&&) = delete;

  [[nodiscard]] ConstView view() const { return view_; }
  [[nodiscard]] std::span<std::byte> bytes(Index first, Index count) {
    return std::span(bytes_).subspan(first * view_.row_bytes(), count * view_.row_bytes());
  }

 private:
  std::vector<std::byte> bytes_;
  View view_;
};

Index rows_in_piece(const ParameterSpec& spec) {
  return ceil_div(kPieceBytes, spec.cols() * size_of(spec.dtype));
}

std::vector<Index> places_from(Index first, Index most, RowRange range) {
  std::vector<Index> places(std::clamp<Index>(range.count - first, 0, most));
  std::iota(places.begin(), places.end(), first);
  return places;
}

void write_run(const Weights& share, Stream& stream, Draft& draft) {
  const Index most = rows_in_piece(share.spec());
  for (Index first = 0; first < share.range().count; first += most) {
    const HostRows rows(share, places_from(first, most, share.range()), stream);
    draft.write(share.spec().name, share.range().row(first), rows.view());
  }
}

// Rows that were dealt in turn would take a write each. So the table is cut into stripes, and in
// each round every owner collects one from all the others.
void write_dealt(const RouteContext& context, Owners owners, const Weights& share, Stream& stream,
                 Draft& draft) {
  const ParameterSpec& spec = share.spec();
  const Index parts = owners.count;
  const Index own = context.rank() - owners.first;
  const Index each = ceil_div(rows_in_piece(spec), parts);  // From one part, in one stripe.
  const auto count_in = [&](Index stripe, Index part) {
    return std::clamp<Index>(RowRange::dealt(spec.rows(), part, parts).count - stripe * each, 0,
                             each);
  };
  for (Index first = 0; count_in(first, 0) > 0; first += parts) {
    HostRows mine(share, places_from(first * each, parts * each, share.range()), stream);
    HostRows received(spec, parts * each);
    const Index stripe = first + own;
    Index rows = 0;
    comm::Round round;
    for (Index part = 0, sent = 0; part < parts; sent += count_in(first + part++, own)) {
      const std::span<std::byte> out = mine.bytes(sent, count_in(first + part, own));
      const std::span<std::byte> in = received.bytes(part * each, count_in(stripe, part));
      if (part == own) std::ranges::copy(out, in.begin());
      round.send(owners.first + part, out);
      round.receive(owners.first + part, in);
      rows += count_in(stripe, part);
    }
    context.ranks.run(std::move(round), context.stream, "the rows of a saved table");

    HostRows in_order(spec, rows);
    for (Index row = 0; row < rows; ++row) {
      std::ranges::copy(received.bytes(row % parts * each + row / parts, 1),
                        in_order.bytes(row, 1).begin());
    }
    draft.write(spec.name, stripe * each * parts, in_order.view());
  }
}

/// `starts` has each bucket's first row.
void write_keyed(const KeyedTable& share, std::span<const Index> starts, Stream& stream,
                 Draft& draft) {
  const ParameterSpec& spec = share.spec();
  const Index most = rows_in_piece(spec);
  for (Index place = 0; place < share.range().count; ++place) {
    const std::vector<RawKey> keys = share.keys(place);
    const Index count = std::ssize(keys);
    const Index start = starts[share.range().row(place)];
    draft.write(SavedKeyedTable::keys_info(spec, count).name, start,
                {reinterpret_cast<const std::byte*>(keys.data()), DType::kInt64, count, 2, 2});
    for (Index first = 0; first < count; first += most) {
      const HostRows rows(share, std::span(keys).subspan(first, std::min(most, count - first)),
                          stream);
      draft.write(spec.name, start + first, rows.view());
    }
  }
}

/// For each bucket of a keyed table, the rows in all buckets before it, and then the total.
std::vector<Index> bucket_starts(const RouteContext& context, int parameter,
                                 const Admission& admission, const Loan& loan) {
  const Plan& plan = context.plan;
  const Owners writers{plan.owners(parameter).first, plan.parts(parameter)};
  const auto share_of = [&](int rank) {
    return writers.contains(rank) ? plan.share_of(context.inventory, parameter, rank) : RowRange();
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

void write_weights(const RouteContext& context, std::span<const Loan> loans, const Path& path) {
  std::vector<TensorInfo> tensors;
  std::map<int, std::vector<Index>> starts;
  for (int parameter = 0; parameter < std::ssize(loans); ++parameter) {
    const ParameterSpec& spec = context.spec(parameter);
    if (!spec.admission) {
      tensors.push_back({spec.name, spec.dtype, spec.shape});
      continue;
    }
    starts[parameter] = bucket_starts(context, parameter, *spec.admission, loans[parameter]);
    tensors.push_back(SavedKeyedTable::keys_info(spec, starts[parameter].back()));
    tensors.push_back(SavedKeyedTable::values_info(spec, starts[parameter].back()));
  }
  const SafetensorsLayout layout(std::move(tensors));

  constexpr std::string_view kWhat = "the saving of the model";
  std::optional<FileReplacement> replacement;
  context.ranks.agree(kWhat, [&] {
    if (context.rank() != 0) return;
    make_folder(path.parent_path());
    File& file = replacement.emplace(path).file();
    file.write(layout.header());
    file.sync();
  });

  Draft draft(layout, FileReplacement::draft_of(path));
  for (int parameter = 0; parameter < std::ssize(loans); ++parameter) {
    if (context.plan.is_replicated(parameter) && context.rank() != 0) continue;
    const auto& [share, stream] = loans[parameter];
    if (const auto* keyed = std::get_if<KeyedTable*>(&share)) {
      write_keyed(**keyed, starts[parameter], *stream, draft);
    } else if (const auto* rows = std::get_if<Weights*>(&share)) {
      (*rows)->range().step == 1
          ? write_run(**rows, *stream, draft)
          : write_dealt(context, context.plan.owners(parameter), **rows, *stream, draft);
    }
  }
  context.ranks.agree(kWhat, [&] { draft.finish(); });
  context.ranks.agree(kWhat, [&] {
    if (!replacement) return;
    replacement->commit();
    sync_folder(path.parent_path());
  });
}

}  // namespace troupe
