#pragma once

// An example as a short run of bytes that holds all its fields, so that shuffling costs a few reads
// of memory for an example rather than some for each field. docs/formats.md has the layout.

#include <span>
#include <string>
#include <string_view>

#include "core/data/encode/field.h"

namespace troupe::data {

/// What a row needs to know of a field.
struct RowField {
  RowField(const Field& field, Index id_count)
      : depth(field.levels().size()), content(field.content), width(field.width), ids(id_count) {}

  std::size_t depth;
  Content content;
  Index width;
  Index ids;  ///< Every id is below this.
};

void append_row(std::span<const RowField> fields, std::span<const Ragged> from, Index example,
                std::string& bytes);

/// Throws Damage if the bytes are no row of these fields.
void read_row(std::span<const RowField> fields, std::string_view row, std::span<Ragged> to);

}  // namespace troupe::data
