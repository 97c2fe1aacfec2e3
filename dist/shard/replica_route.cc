#include "dist/shard/replica_route.h"

#include <algorithm>

#include "kernels/kernels.h"

namespace troupe {
namespace {

// On the host a large parameter is summed in stretches, which bounds the room for the other
// workers' terms.
constexpr Index kLongestStretch = 1 << 20;

/// Each gradient starts a cache line, and the gaps hold zeros.
Index room_for(const ParameterSpec& spec) {
  return round_up(spec.size(), kMemoryAlignment / size_of(spec.dtype));
}

}  // namespace

ReplicaRoute::ReplicaRoute(const RouteContext& context) : context_(context) {
  if (!context.is_worker()) return;
  for (int parameter = 0; parameter < std::ssize(context.inventory); ++parameter) {
    if (!context.plan.is_replicated(parameter) || context.inventory[parameter].is_sparse) continue;
    replicas_.emplace(parameter, Replica{context.make_share<Weights>(parameter, context.stream)});
  }
  if (context.options.total_steps > 0 && !replicas_.empty()) lay_out_gradients();
}

void ReplicaRoute::lay_out_gradients() {
  Index size = 0;
  for (const auto& [parameter, replica] : replicas_) {
    if (!replica.weights.spec().frozen) size += room_for(replica.weights.spec());
  }
  gradients_ =
      Tensor(context_.memory_for_sending(), context_.spec(0).dtype, context_.terms_each(), size);
  const View all = gradients_.view();
  context_.stream.launch(kernels::fill(all, 0));
  Index end = 0;
  for (const std::vector<int>& bucket :
       context_.plan.buckets(context_.inventory, context_.options.bucket_bytes)) {
    const Index first = end;
    for (const int parameter : bucket) {
      const ParameterSpec& spec = context_.spec(parameter);
      replicas_.at(parameter).gradient = {all.slice_cols(end, 0).data, all.dtype, spec.rows(),
                                          spec.cols(), spec.cols()};
      end += room_for(spec);
    }
    buckets_.push_back(all.slice_cols(first, end - first));
  }
}

void ReplicaRoute::sum_next_bucket() {
  const View bucket = buckets_.at(next_bucket_++);
  const Index stretch = context_.stream.device().is_host() ? kLongestStretch : bucket.cols;
  for (Index first = 0; first < bucket.cols; first += stretch) {
    context_.peers.allreduce_rows(bucket.slice_cols(first, std::min(stretch, bucket.cols - first)),
                                  context_.stream, "the dense gradients",
                                  context_.options.sends_bfloat16);
  }
}

void ReplicaRoute::pull(PulledTask& pulled, int /*lane*/, comm::Round& /*round*/) {
  next_bucket_ = 0;
  for (const auto& [parameter, replica] : replicas_) {
    pulled.parameters[parameter] = {replica.weights.values(), replica.weights.version(),
                                    replica.gradient, gradients_.view().cols};
  }
}

void ReplicaRoute::sum(int /*lane*/, std::vector<ConstView>& counted) {
  if (replicas_.empty()) return;
  if (!context_.options.is_reproducible()) {
    const View all = gradients_.view();
    const RowRange mine = RowRange::cut(all.cols, context_.rank(), context_.plan.cluster.workers);
    return counted.push_back(ConstView(all).slice_rows(0, 1).slice_cols(mine.first, mine.count));
  }
  if (context_.rank() != 0) return;
  for (const auto& [parameter, replica] : replicas_) counted.emplace_back(replica.gradient);
}

void ReplicaRoute::update(StepSize size) {
  for (auto& [parameter, replica] : replicas_) {
    replica.weights.update(replica.gradient, context_.options.optimizer_of(replica.weights.spec()),
                           size, context_.stream);
  }
}

void ReplicaRoute::lend(std::vector<Loan>& loans) {
  for (auto& [parameter, replica] : replicas_) {
    loans[parameter] = {&replica.weights, &context_.stream};
  }
}

}  // namespace troupe
