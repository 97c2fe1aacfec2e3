#include "core/config/train_options.h"

#include <algorithm>
#include <cmath>

#include "core/config/document.h"
#include "core/model/cost.h"
#include "core/model/network.h"

namespace troupe::config {
namespace {

static_assert(Schedule::INVERSE_SQRT == static_cast<int>(RateSchedule::Decay::kInverseSqrt));

struct ChosenOptimizer {
  double rate = 0;
  OptimizerOptions options;
};

ChosenOptimizer optimizer_of(const Optimizer& chosen) {
  using enum UpdateRule;
  if (chosen.has_sgd()) return {chosen.sgd().rate(), {.rule = kSgd}};
  if (chosen.has_momentum()) {
    return {chosen.momentum().rate(),
            {.rule = kMomentum, .first_decay = chosen.momentum().momentum()}};
  }
  if (chosen.has_adagrad()) {
    const Adagrad& adagrad = chosen.adagrad();
    return {adagrad.rate(),
            {.rule = adagrad.by_row() ? kRowAdagrad : kAdagrad, .epsilon = adagrad.epsilon()}};
  }
  const Adam& adam = chosen.adam();
  return {adam.rate(),
          {.rule = kAdam,
           .first_decay = adam.beta1(),
           .second_decay = adam.beta2(),
           .epsilon = adam.epsilon()}};
}

Index total_steps(const Document& document, Index steps_per_epoch) {
  const Train& train = document.config.train();
  if (!train.has_epochs() && !train.has_max_steps()) {
    document.locations.fail("train", "say how long to train, with 'epochs' or 'max_steps'");
  }
  if (!train.has_epochs()) return train.max_steps();
  const Index by_epochs = train.epochs() * steps_per_epoch;
  return train.has_max_steps() ? std::min(by_epochs, train.max_steps()) : by_epochs;
}

void check_decays(const TrainOptions& options, const Network& network, const Locations& locations) {
  const RateSchedule& schedule = options.schedule;
  if (schedule.decay == RateSchedule::Decay::kExponential && schedule.final_factor == 0) {
    locations.fail("train.schedule", "an exponential decay needs a final_factor above 0");
  }
  const double highest_rate = schedule.peak * std::max(schedule.final_factor, 1.0);
  for (int index = 0; index < network.parameters.size(); ++index) {
    locations.blame("train.weight_decay", [&] {
      decay_factor(options.optimizer, highest_rate * network.parameters.spec(index).rate_factor);
    });
  }
}

}  // namespace

troupe::Placement placement_of(int placement) {
  static_assert(SERVER == static_cast<int>(troupe::Placement::kServer));
  return static_cast<troupe::Placement>(placement);
}

TrainOptions make_train_options(const Document& document, const Network& network,
                                const data::Dataset& train_set) {
  const Train& train = document.config.train();
  const Schedule& schedule = train.schedule();
  const auto [rate, optimizer] = optimizer_of(train.optimizer());

  TrainOptions options{.seed = RandomKey(train.seed()),
                       .batches = {.size = train.batch_size(),
                                   .tokens = train.batch_tokens(),
                                   .window = train.window(),
                                   .sort_by_length = train.sort_by_length(),
                                   .shuffles = train.shuffle(),
                                   .shuffle_blocks = train.shuffle_blocks(),
                                   .shuffles_as_released = document.config.data().as_released(),
                                   .attention = cost_of_attention(network)},
                       .accumulate = train.accumulate(),
                       .fixed_micro_batches = train.reproducible() ? train.pieces() : 0,
                       .log_every_steps = train.log_every_steps(),
                       .optimizer = optimizer,
                       .clip_norm = train.clip_norm(),
                       .max_skipped_steps = train.max_skipped_steps(),
                       .patience = train.early_stopping().patience(),
                       .bucket_bytes = static_cast<Index>(
                           std::ceil(document.config.cluster().bucket_mb() * (1 << 20))),
                       .staleness = document.config.cluster().staleness()};
  if (options.is_reproducible() && options.staleness > 0) {
    document.locations.fail("cluster.staleness", "it cannot go with train.reproducible");
  }
  if (document.config.cluster().has_gpu_cache_mb()) {
    options.gpu_cache_bytes = document.config.cluster().gpu_cache_mb() * (1 << 20);
  }
  const Checkpoint& checkpoint = document.config.checkpoint();
  options.checkpoints = {checkpoint.every_steps(), checkpoint.every_s(), checkpoint.at_end(),
                         checkpoint.keep()};
  options.steps_per_epoch =
      data::BatchOrder(train_set, options.batches, options.seed).batch_count();
  options.total_steps = total_steps(document, options.steps_per_epoch);
  options.eval_every_steps =
      train.has_eval_every_steps() ? train.eval_every_steps() : options.steps_per_epoch;
  options.optimizer.weight_decay = train.weight_decay().strength();
  options.optimizer.decay_mode =
      train.weight_decay().mode() == WeightDecay::DYNET ? DecayMode::kDyNet : DecayMode::kAdamW;
  options.schedule = {.peak = rate,
                      .total_steps = options.total_steps,
                      .warmup_steps = schedule.warmup_steps(),
                      .hold = schedule.hold(),
                      .decay = static_cast<RateSchedule::Decay>(schedule.decay()),
                      .final_factor = schedule.final_factor()};
  check_decays(options, network, document.locations);

  const Metrics metrics = network.metrics(std::vector<MetricState>(network.heads.size()));
  options.metric =
      train.early_stopping().has_metric() ? train.early_stopping().metric() : metrics[2].first;
  document.locations.blame("train.early_stopping.metric",
                           [&] { metric_named(metrics, options.metric); });
  if (MetricName(options.metric).metric == "calibration") {
    document.locations.fail("train.early_stopping.metric",
                            "calibration is best at 1, so it cannot choose a model; `loss` can");
  }
  return options;
}

}  // namespace troupe::config
