#pragma once

// What the ops' inference has in common. Each check throws InputError with the types it was given.

#include <span>

#include "core/graph/graph.h"

namespace troupe {

/// All are float32, or all are float64.
void check_real(const Graph& graph, std::span<const Type> types);

void check_ids(const Graph& graph, Type type);

void check_same_rows(const Graph& graph, Type a, Type b);

/// Returns the layout with a row for each sequence.
LayoutId check_sequences(const Graph& graph, Type type);

/// Returns the number of rows.
Index check_known_rows(const Graph& graph, Type type);

/// Whether the value is one row in every batch, as a bias is.
bool is_single_row(const Graph& graph, Type type);

}  // namespace troupe
