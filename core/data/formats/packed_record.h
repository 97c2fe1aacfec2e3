#pragma once

// A record as one string, to be sorted or kept. Its texts are valid UTF-8, so two bytes that UTF-8
// never has can end each entry and each cell.

#include <string>
#include <string_view>

#include "core/data/formats/record_batch.h"

namespace troupe::data {

inline constexpr char kEndOfEntry = '\xFE';
inline constexpr char kEndOfCell = '\xFF';

inline void pack_record(const RecordBatch& batch, Index record, std::string& packed) {
  Cells::Digits digits;
  for (std::size_t column = 0; column < batch.column_count(); ++column) {
    const Cells& cells = batch.column(column);
    for (Index entry = cells.start(record); entry < cells.start(record + 1); ++entry) {
      packed.append(cells.text(entry, digits)).push_back(kEndOfEntry);
    }
    packed.push_back(kEndOfCell);
  }
}

/// Takes what comes before `end` off the front, and `end` with it.
inline std::string_view take_packed(std::string_view& packed, char end) {
  const std::string_view front = packed.substr(0, packed.find(end));
  packed.remove_prefix(front.size() + 1);
  return front;
}

inline std::string_view packed_cell(std::string_view packed, int column) {
  for (; column > 0; --column) take_packed(packed, kEndOfCell);
  return take_packed(packed, kEndOfCell);
}

/// Of a cell that has exactly one entry.
inline std::string_view packed_entry(std::string_view packed, int column) {
  std::string_view cell = packed_cell(packed, column);
  return take_packed(cell, kEndOfEntry);
}

}  // namespace troupe::data
