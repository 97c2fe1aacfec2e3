#pragma once

// The formats whose columns are whichever the model reads: `table` and `events`.

#include <span>

#include "core/config/document.h"
#include "core/config/model_spec.h"
#include "core/data/formats/events.h"

namespace troupe::config {

/// Whether a name has the wildcards of a shell.
bool is_pattern(std::string_view name);
/// In any case.
bool matches_pattern(const std::string& pattern, const std::string& column);

/// The column's own entry in `column_types`, or else the first pattern that matches it, or null.
const ColumnType* given_type(const Data& options, const std::string& column);

/// The columns that the model reads, after those that are given. A file may have others.
std::vector<data::TableColumn> table_columns(const Document& document,
                                             std::span<const FieldUse> uses,
                                             std::vector<data::TableColumn> columns = {});

data::EventsSpec events_spec(const Document& document, std::span<const FieldUse> uses);

/// Gives each column of vectors that lacks a width that of its first vector, in the training data
/// or in its joined table. The config's paths must be resolved.
void find_vector_widths(Document& document);

}  // namespace troupe::config
