#pragma once

#include <optional>

#include "dist/train/compute.h"
#include "dist/train/exchange.h"
#include "dist/train/loader.h"
#include "dist/train/reporter.h"
#include "dist/train/writer.h"

namespace troupe {

/// The actors of one rank, and the edges between them.
struct Actors {
  Actors(const Job& job, const Plan& plan, Rank rank, const RunPlaces& places);

  /// On rank 0 of a job that trains.
  void add_reporter(const Job& job, const ReportTarget& target);

  actor::System system;
  Loader loader;
  Exchange exchange;
  Writer writer;
  std::optional<Compute> compute;
  std::optional<Reporter> reporter;
};

}  // namespace troupe
