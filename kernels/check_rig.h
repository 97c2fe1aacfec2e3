#pragma once

#include <deque>
#include <vector>

#include "core/base/random.h"
#include "kernels/device.h"

namespace troupe {

/// Seeded operands on one device. The same calls give the same operands on any other.
class CheckRig {
 public:
  struct Size {
    Index rows = 0;
    Index cols = 0;
    Index margin = 0;  ///< The columns on each side of a view, which also set its alignment.
  };

  CheckRig(Stream& stream, DType real_type, Size size)
      : dtype(real_type), rows(size.rows), cols(size.cols), stream_(stream), margin_(size.margin) {}

  /// Random values from `low` to `low + 2`, inside a frame of others.
  View matrix(DType type, Index height, Index width, double low = -1);
  View matrix(Index height, Index width) { return matrix(dtype, height, width); }
  View matrix() { return matrix(rows, cols); }

  /// From `low` up to `end`, the low ones far more often.
  std::vector<Index> ids(Index count, Index low, Index end);
  /// Of segments of `count` rows, some of them empty.
  std::vector<Index> offsets(Index segments, Index count);

  const Index* stage(std::vector<Index> values);
  const std::byte* const* stage_addresses(std::span<const std::byte* const> addresses) {
    return stream_.stage(addresses);
  }
  const RandomKey* row_keys();

  template <class Args>
  void launch(const Args& args) {
    stream_.launch(args);
  }

  /// Every matrix as it is now, with its frame.
  std::vector<std::vector<double>> read_all();

  DType dtype;
  Index rows;
  Index cols;

 private:
  RandomKey next_key() { return RandomKey().with(draws_++); }

  Stream& stream_;
  Index margin_;
  std::uint64_t draws_ = 0;
  std::vector<Memory> memory_;
  std::vector<View> frames_;
  std::deque<std::vector<Index>> staged_;
  std::vector<RandomKey> row_keys_;
};

}  // namespace troupe
