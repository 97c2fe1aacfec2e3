#include "dist/shard/gradient_accumulator.h"

#include <algorithm>
#include <utility>

#include "kernels/kernels.h"

namespace troupe {

GradientAccumulator::GradientAccumulator(const Inventory& inventory,
                                         const config::TrainOptions& options, const Plan& plan,
                                         Stream& stream, std::function<void()> on_bucket)
    : buckets_(plan.buckets(inventory, options.bucket_bytes)),
      terms_(options, plan.cluster.workers),
      stream_(stream),
      on_bucket_(std::move(on_bucket)) {
  while (sums_.size() < inventory.size()) sums_.emplace_back(options, stream);
}

void GradientAccumulator::begin(const PulledTask& pulled, Index micro_batches) {
  pulled_ = &pulled;
  micro_batches_ = micro_batches;
  is_finished_.assign(sums_.size(), false);
  finished_buckets_ = 0;
  // All workers send equally many terms, whether or not they have micro-batches for them.
  const Index used_terms = ceil_div(micro_batches, terms_.micro_batches_in_term);
  for (int parameter = 0; parameter < std::ssize(sums_); ++parameter) {
    const PulledTask::Binding& binding = pulled.parameters[parameter];
    for (Index term = used_terms; binding.gradient.rows > 0 && term < terms_.terms_each; ++term) {
      stream_.launch(kernels::fill(binding.term(term), 0));
    }
    if (micro_batches == 0) finish(parameter);
  }
}

View GradientAccumulator::free_place(Index micro_batch, int parameter) {
  const PulledTask::Binding& binding = pulled_->parameters[parameter];
  const Index in_term = terms_.micro_batches_in_term;
  if (binding.gradient.rows == 0) return {};
  return sums_[parameter].free_place(micro_batch % in_term, binding.term(micro_batch / in_term));
}

void GradientAccumulator::finish(int parameter) {
  if (!on_bucket_) return;
  is_finished_[parameter] = true;
  const auto is_finished = [&](int member) { return is_finished_[member]; };
  while (finished_buckets_ < bucket_count() &&
         std::ranges::all_of(buckets_[finished_buckets_], is_finished)) {
    ++finished_buckets_;
    on_bucket_();
  }
}

}  // namespace troupe
