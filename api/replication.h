#pragma once

#include "api/worker_state.h"
#include "dist/shard/route.h"

namespace troupe::api::detail {

/// What the exchange needs to know of a model of the API. Every rank is a worker with all of every
/// parameter, since a graph's ids are not known before it is built and a value needs no other rank.
struct Replication {
  Replication(const ParameterRegistry& registry, WorkerState& worker,
              config::TrainOptions with = {})
      : options(std::move(with)),
        plan{.cluster = {.workers = worker.size()},
             .placements = std::vector(registry.size(), Placement::kReplicated),
             .is_on_host = std::vector(registry.size(), false)},
        context{inventory,      options,         plan,           worker.ranks(),
                worker.ranks(), worker.stream(), worker.stream()} {
    for (int parameter = 0; parameter < registry.size(); ++parameter) {
      inventory.push_back({registry.spec(parameter), registry.spec(parameter).is_table});
    }
  }
  Replication(Replication&&) = delete;

  Inventory inventory;
  config::TrainOptions options;
  Plan plan;
  RouteContext context;
};

}  // namespace troupe::api::detail
