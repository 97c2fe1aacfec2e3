#include "dist/comm/narrow_rows.h"

#include <algorithm>
#include <utility>

#include "kernels/packed_rows.h"

namespace troupe::comm {
namespace {

constexpr Index kOnlyRow = 0;

View packed_at(std::byte* place, ConstView rows) {
  const Index words = kernels::packed_width(rows.rows * rows.cols);
  return {place, DType::kFloat32, 1, words, words};
}

void pack(ConstView rows, View packed, Stream& stream, const RandomKey& rounding) {
  stream.launch(kernels::PackRows{as_one_row(rows), stream.stage<Index>({&kOnlyRow, 1}),
                                  stream.stage<RandomKey>({&rounding, 1}), packed});
}

void unpack(ConstView packed, View rows, Stream& stream) {
  stream.launch(kernels::UnpackRows{packed, stream.stage<Index>({&kOnlyRow, 1}), as_one_row(rows)});
}

}  // namespace

NarrowRows::NarrowRows(Round& round, Stream& stream, RandomKey rounding) : stream_(stream) {
  Index bytes = 0;
  const auto count = [&](const auto& message) {
    if (message.is_narrow) bytes += packed_at(nullptr, message.rows).bytes();
  };
  std::ranges::for_each(round.row_sends, count);
  std::ranges::for_each(round.row_receives, count);
  if (bytes == 0) return;
  memory_ = stream.device().allocate(bytes);
  auto take_room = [next = memory_.get()](ConstView rows) mutable {
    const View packed = packed_at(next, rows);
    next += packed.bytes();
    return packed;
  };
  for (auto& [peer, rows, is_narrow] : round.row_sends) {
    if (!is_narrow) continue;
    const View packed = take_room(rows);
    pack(std::exchange(rows, packed), packed, stream, rounding.with(peer));
  }
  for (auto& [peer, rows, is_narrow] : round.row_receives) {
    if (!is_narrow) continue;
    const View packed = take_room(rows);
    incoming_.emplace_back(packed, std::exchange(rows, packed));
  }
}

void NarrowRows::deliver() {
  for (const auto& [packed, rows] : incoming_) unpack(packed, rows, stream_);
}

void NarrowRows::round_in_place(View rows, Stream& stream, RandomKey rounding) {
  if (rows.bytes() == 0) return;
  const Memory memory = stream.device().allocate(packed_at(nullptr, rows).bytes());
  pack(rows, packed_at(memory.get(), rows), stream, rounding);
  unpack(packed_at(memory.get(), rows), rows, stream);
}

}  // namespace troupe::comm
