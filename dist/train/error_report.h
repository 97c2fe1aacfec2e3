#pragma once

#include "core/report/page.h"
#include "dist/train/dev_errors.h"

namespace troupe {

/// The part of report.html that shows where one head goes wrong: its confusion matrix, its worst
/// errors and its table by class, as far as it has those.
void add_errors_of(const Head& head, const DevErrors& errors, report::Page& page);

}  // namespace troupe
