#pragma once

#include <map>
#include <vector>

#include "dist/shard/route.h"

namespace troupe {

/// All the parameters with dense gradients that every worker holds whole. Their gradients lie side
/// by side, and are summed by allreduce, a bucket at a time.
class ReplicaRoute final : public Route {
 public:
  explicit ReplicaRoute(const RouteContext& context);

  /// For each of Plan::buckets in turn, between a step's pull and its `sum`.
  void sum_next_bucket();
  [[nodiscard]] bool has_bucket_left() const { return next_bucket_ < buckets_.size(); }

  void pull(PulledTask& pulled, int lane, comm::Round& round) override;
  void sum(int lane, std::vector<ConstView>& counted) override;
  void update(StepSize size) override;
  void lend(std::vector<Loan>& loans) override;

 private:
  struct Replica {
    Weights weights;
    View gradient;
  };

  void lay_out_gradients();

  const RouteContext& context_;
  std::map<int, Replica> replicas_;  ///< By parameter.
  Tensor gradients_;                 ///< A row for each term. The sum takes the place of the first.
  std::vector<View> buckets_;
  std::size_t next_bucket_ = 0;
};

}  // namespace troupe
