#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "core/optim/row_chunk.h"
#include "core/optim/row_file.h"
#include "core/tensor/tensor.h"

namespace troupe {

/// The stored rows of a parameter, bit for bit: in a device's memory, or on the host in a file. A
/// row has three parts, the values and two moments, and one that is absent has no columns.
class RowStore {
 public:
  using Parts = std::array<View, 3>;

  /// The content is undefined. With a folder, it lies in a file there.
  RowStore(Device& device, DType dtype, Index rows, Index width, std::optional<Path> folder);

  /// Makes moments of zeros, unless they are there. In a file, that comes before any row is
  /// written.
  void make_moments(Index first_width, Index second_width, Stream& stream);
  void add_row();
  /// For a file: a row that was never written has no place there, but these values and no moments.
  void compute_unwritten(std::function<void(Index place, View values)> first_values) {
    first_values_ = std::move(first_values);
  }

  [[nodiscard]] bool is_in_file() const { return folder_.has_value(); }
  /// In a file, they have no rows.
  [[nodiscard]] Parts parts() { return {parts_[0].view(), parts_[1].view(), parts_[2].view()}; }
  [[nodiscard]] RowChunk::Parts parts() const {
    return {parts_[0].view(), parts_[1].view(), parts_[2].view()};
  }
  [[nodiscard]] Index width() const;
  /// The parts of rows that have them side by side.
  template <class Byte>
  [[nodiscard]] std::array<BasicView<Byte>, 3> split(BasicView<Byte> rows) const {
    std::array<BasicView<Byte>, 3> all;
    for (Index part = 0, first = 0; const ConstView own : parts()) {
      if (own.cols > 0) all.at(part) = rows.slice_cols(first, own.cols);
      first += own.cols;
      ++part;
    }
    return all;
  }

  /// Into the device's memory, and only the parts that `out` has. A place of -1 gives zeros.
  void read(std::span<const Index> places, const Parts& out, Stream& stream) const;
  /// From the device's memory.
  void write(std::span<const Index> places, const RowChunk::Parts& rows, Stream& stream);
  /// From host memory without gaps. It passes over a place of -1, and zeroes the parts that `rows`
  /// lacks.
  void upload(std::span<const Index> places, const RowChunk::Parts& rows, Stream& stream);

 private:
  void write_to_file(std::span<const Index> places, const RowChunk::Parts& rows);

  std::optional<Path> folder_;
  std::array<Tensor, 3> parts_;
  std::unique_ptr<RowFile> file_;  ///< From the first row that is written.
  std::function<void(Index, View)> first_values_;
};

}  // namespace troupe
