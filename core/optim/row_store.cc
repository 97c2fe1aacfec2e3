#include "core/optim/row_store.h"

#include <algorithm>
#include <utility>

#include "core/base/activity.h"
#include "kernels/kernels.h"

namespace troupe {

RowStore::RowStore(Device& device, DType dtype, Index rows, Index width, std::optional<Path> folder)
    : folder_(std::move(folder)), parts_{Tensor(device, dtype, folder_ ? 0 : rows, width)} {}

void RowStore::make_moments(Index first_width, Index second_width, Stream& stream) {
  constexpr Index kValuesInFill = 1 << 26;
  const View values = parts_[0].view();
  const auto make = [&](Tensor& moment, Index width) {
    if (moment.view().cols == width) return;
    if (file_) throw Error("the rows in a file cannot be given other moments");
    moment = Tensor(stream.device(), values.dtype, values.rows, width);
    // In pieces, since the first touch of a large table's pages takes a minute or more.
    const Index piece_rows = ceil_div(kValuesInFill, std::max<Index>(width, 1));
    for (Index first = 0; first < values.rows; first += piece_rows) {
      const Index rows = std::min(piece_rows, values.rows - first);
      stream.launch(kernels::fill(moment.view().slice_rows(first, rows), 0));
      note_progress();
    }
  };
  make(parts_[1], first_width);
  make(parts_[2], second_width);
}

void RowStore::add_row() {
  for (Tensor& part : parts_) {
    if (!folder_ && part.view().cols > 0) part.add_row();
  }
}

Index RowStore::width() const {
  const auto [values, first, second] = parts();
  return values.cols + first.cols + second.cols;
}

void RowStore::read(std::span<const Index> places, const Parts& out, Stream& stream) const {
  if (!folder_) {
    const Index* rows = stream.stage(places);
    for (std::size_t part = 0; part < out.size(); ++part) {
      if (out[part].cols > 0) stream.launch(kernels::GatherRows{parts()[part], rows, out[part]});
    }
    return;
  }
  for (Index at = 0; at < std::ssize(places); ++at) {
    if (file_ && file_->has(places[at])) continue;
    for (const View to : out) std::fill_n(to.slice_rows(at, 1).data, to.row_bytes(), std::byte());
    if (places[at] >= 0) first_values_(places[at], out[0].slice_rows(at, 1));
  }
  if (!file_) return;
  file_->read(places, [&, own = parts()](Index at, const std::byte* row) {
    for (std::size_t part = 0; part < out.size(); row += own[part++].row_bytes()) {
      std::copy_n(row, out[part].row_bytes(), out[part].slice_rows(at, 1).data);
    }
  });
}

void RowStore::write(std::span<const Index> places, const RowChunk::Parts& rows, Stream& stream) {
  if (folder_) return write_to_file(places, rows);
  const Index* staged = stream.stage(places);
  for (std::size_t part = 0; part < rows.size(); ++part) {
    if (rows[part].cols > 0) stream.launch(kernels::ScatterRows{rows[part], staged, parts()[part]});
  }
}

void RowStore::upload(std::span<const Index> places, const RowChunk::Parts& rows, Stream& stream) {
  if (folder_) return write_to_file(places, rows);
  // Rows that follow each other on both sides go in one copy.
  for (Index first = 0, end = 1; first < std::ssize(places); first = end++) {
    if (places[first] < 0) continue;
    while (end < std::ssize(places) && places[end] == places[end - 1] + 1) ++end;
    for (std::size_t part = 0; const View own : parts()) {
      const ConstView given = rows.at(part++);
      if (own.cols == 0) continue;
      const View run = own.slice_rows(places[first], end - first);
      given.cols > 0 ? stream.upload(given.slice_rows(first, 0).data, run)
                     : stream.launch(kernels::fill(run, 0));
    }
  }
}

void RowStore::write_to_file(std::span<const Index> places, const RowChunk::Parts& rows) {
  const Parts own = parts();
  if (!file_) {
    file_ = std::make_unique<RowFile>(folder_.value_or(Path()), width() * size_of(own[0].dtype));
  }
  for (Index at = 0; at < std::ssize(places); ++at) {
    if (places[at] < 0) continue;
    std::byte* to = file_->write(places[at]);
    for (std::size_t part = 0; part < rows.size(); ++part) {
      const Index bytes = own[part].row_bytes();
      to = rows[part].cols > 0 ? std::copy_n(rows[part].slice_rows(at, 1).data, bytes, to)
                               : std::fill_n(to, bytes, std::byte());
    }
  }
  note_progress();
}

}  // namespace troupe
