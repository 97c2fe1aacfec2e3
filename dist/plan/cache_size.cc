#include "dist/plan/cache_size.h"

#include "core/optim/row_cache.h"

namespace troupe {

Index cached_row_bytes(const config::TrainOptions& options, const ParameterSpec& spec,
                       Residence residence) {
  return RowCache::padded(options.stored_width(spec, /*is_sparse=*/true)) * size_of(spec.dtype) +
         (residence == Residence::kFile ? RowCache::kSlotBytes : 0);
}

Index cache_rows(const Inventory& inventory, const config::TrainOptions& options, const Plan& plan,
                 int table, double budget) {
  constexpr Index kRowsOfEndlessTable = 1 << 20;
  const auto rows_of = [&](int one) {
    const ParameterSpec& spec = inventory[one].spec;
    const Index all = spec.admission ? spec.admission->capacity : spec.rows();
    const bool is_endless = spec.admission && all == 0;
    // In a file, a table without a limit is taken to be as large as the budget.
    if (is_endless && plan.residences[one] == Residence::kFile) {
      return budget / static_cast<double>(cached_row_bytes(options, spec, Residence::kFile));
    }
    return static_cast<double>(ceil_div(is_endless ? kRowsOfEndlessTable : all, plan.parts(one)));
  };
  double bytes = 0;
  for (int one = 0; one < std::ssize(inventory); ++one) {
    if (plan.residences[one] == Residence::kDevice) continue;
    bytes += rows_of(one) * static_cast<double>(cached_row_bytes(options, inventory[one].spec,
                                                                 plan.residences[one]));
  }
  return static_cast<Index>((bytes > budget ? budget / bytes : 1) * rows_of(table));
}

}  // namespace troupe
