#include "dist/train/replica_route.h"

#include <algorithm>

#include "kernels/kernels.h"

namespace troupe {
namespace {

// On the host a large parameter is summed in stretches, which bounds the room for the other
// workers' terms.
constexpr Index kLongestStretch = 1 << 20;

}  // namespace

ReplicaRoute::ReplicaRoute(const RouteContext& context) : context_(context) {
  const config::Network& network = context.job.network();
  if (!context.is_worker()) return;
  for (int parameter = 0; parameter < network.parameters.size(); ++parameter) {
    if (!context.plan.is_replicated(parameter) || network.is_sparse(parameter)) continue;
    replicas_.emplace(parameter, Replica{context.make_share<Weights>(parameter, context.stream)});
  }
  if (context.job.options().total_steps > 0) lay_out_gradients();
}

void ReplicaRoute::lay_out_gradients() {
  Index size = 0;
  for (const auto& [parameter, replica] : replicas_) {
    if (!replica.weights.spec().frozen) size += replica.weights.spec().size();
  }
  const config::Network& network = context_.job.network();
  gradients_ = Tensor(context_.stream.device(), network.output().loss.type().dtype, 1, size);
  const View all = gradients_.view();
  Index end = 0;
  for (const std::vector<int>& bucket :
       context_.plan.buckets(network, context_.job.options().bucket_bytes)) {
    const Index first = end;
    for (const int parameter : bucket) {
      const ParameterSpec& spec = context_.spec(parameter);
      replicas_.at(parameter).gradient = {all.slice_cols(end, 0).data, all.dtype, spec.rows(),
                                          spec.cols(), spec.cols()};
      end += spec.size();
    }
    buckets_.push_back(all.slice_cols(first, end - first));
  }
}

void ReplicaRoute::sum_next_bucket() {
  const View bucket = buckets_.at(next_bucket_++);
  const Index stretch = context_.stream.device().is_host() ? kLongestStretch : bucket.cols;
  for (Index first = 0; first < bucket.cols; first += stretch) {
    context_.peers.allreduce(bucket.slice_cols(first, std::min(stretch, bucket.cols - first)),
                             context_.stream, "the dense gradients");
  }
}

void ReplicaRoute::pull(PulledTask& pulled, int /*lane*/, comm::Round& /*round*/) {
  next_bucket_ = 0;
  for (const auto& [parameter, replica] : replicas_) {
    pulled.parameters[parameter] = {replica.weights.values(), replica.weights.version(),
                                    replica.gradient};
  }
}

void ReplicaRoute::sum(int /*lane*/, View squares) {
  if (context_.rank() != 0) return;
  context_.stream.launch(kernels::AddUp{.x = gradients_.view(), .total = squares, .squares = true});
}

void ReplicaRoute::update(StepSize size) {
  for (auto& [parameter, replica] : replicas_) {
    replica.weights.update(replica.gradient, context_.job.options().optimizer, size,
                           context_.stream);
  }
}

void ReplicaRoute::lend(std::vector<Loan>& loans) const {
  for (const auto& [parameter, replica] : replicas_) {
    loans[parameter] = {&replica.weights, &context_.stream};
  }
}

}  // namespace troupe
