#include "dist/plan/plan.h"

#include "core/optim/keyed_table.h"

namespace troupe {

std::string_view name_of(Placement placement) {
  switch (placement) {
    case Placement::kReplicated:
      return "replicated";
    case Placement::kSharded:
      return "sharded";
    case Placement::kServer:
      return "server";
    case Placement::kAuto:
      break;
  }
  return "auto";
}

std::string Plan::describe(int parameter) const {
  std::string placement(name_of(placements[parameter]));
  if (residences[parameter] == Residence::kDevice) return placement;
  return placement +
         (residences[parameter] == Residence::kHost ? ", in host memory" : ", in a file");
}

Owners Plan::owners(int parameter) const {
  return placements[parameter] == Placement::kServer ? Owners{cluster.workers, cluster.servers}
                                                     : Owners{0, cluster.workers};
}

RowRange Plan::share_of(const Inventory& inventory, int parameter, int rank) const {
  const ParameterSpec& spec = inventory[parameter].spec;
  const int count = parts(parameter);
  const int part = (rank - owners(parameter).first) % count;
  if (spec.admission) {
    return RowRange::dealt(KeyedTable::bucket_count(*spec.admission), part, count);
  }
  if (inventory[parameter].is_sparse) return RowRange::dealt(spec.rows(), part, count);
  // In turns, or one server would get every bias.
  return RowRange::cut(spec.rows(), (part + parameter) % count, count);
}

std::vector<std::vector<int>> Plan::buckets(const Inventory& inventory, Index bytes) const {
  std::vector<std::vector<int>> all;
  Index filled = bytes;
  for (int parameter = static_cast<int>(inventory.size()) - 1; parameter >= 0; --parameter) {
    const ParameterSpec& spec = inventory[parameter].spec;
    if (!is_replicated(parameter) || inventory[parameter].is_sparse || spec.frozen) continue;
    if (filled >= bytes) {
      all.emplace_back();
      filled = 0;
    }
    all.back().push_back(parameter);
    filled += spec.size() * size_of(spec.dtype);
  }
  return all;
}

}  // namespace troupe
