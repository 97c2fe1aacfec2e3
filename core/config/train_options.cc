#include "core/config/train_options.h"

#include <algorithm>
#include <cmath>

#include "core/base/host.h"
#include "core/config/document.h"
#include "core/data/io/paths.h"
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
  if (chosen.has_ftrl()) {
    const Ftrl& ftrl = chosen.ftrl();
    return {ftrl.rate(),
            {.rule = kFtrl,
             .epsilon = ftrl.beta(),
             .l1 = ftrl.l1() * ftrl.rate(),
             .l2 = ftrl.l2() * ftrl.rate()}};
  }
  const Adam& adam = chosen.adam();
  return {adam.rate(),
          {.rule = kAdam,
           .first_decay = adam.beta1(),
           .second_decay = adam.beta2(),
           .epsilon = adam.epsilon()}};
}

/// The schedule follows the rate of `train.optimizer`, which this returns.
double set_optimizers(const Document& document, TrainOptions& options) {
  const Train& train = document.config.train();
  const auto with_decay = [&](OptimizerOptions own) {
    // FTRL computes each weight anew from its sums, and has penalties of its own.
    if (own.rule != UpdateRule::kFtrl) own.weight_decay = train.weight_decay().strength();
    own.decay_mode =
        train.weight_decay().mode() == WeightDecay::DYNET ? DecayMode::kDyNet : DecayMode::kAdamW;
    return own;
  };
  const auto [rate, optimizer] = optimizer_of(train.optimizer());
  options.optimizer = with_decay(optimizer);
  if (!train.has_table_optimizer()) return rate;
  if (rate == 0) {
    document.locations.fail("train.table_optimizer",
                            "needs train.optimizer to have a rate above 0; `frozen` keeps a layer "
                            "as it is");
  }
  const auto [table_rate, table_optimizer] = optimizer_of(train.table_optimizer());
  options.table_optimizer.emplace(with_decay(table_optimizer)).rate_factor = table_rate / rate;
  return rate;
}

Path table_folder_of(const Document& document) {
  const Cluster& cluster = document.config.cluster();
  // Unlike /tmp, /var/tmp is on a disk wherever there is one.
  return cluster.has_table_folder() ? data::path_meant(cluster.table_folder())
                                    : temporary_folder("/var/tmp");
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
      const ParameterSpec& spec = network.parameters.spec(index);
      const OptimizerOptions& optimizer = options.optimizer_of(spec);
      decay_factor(optimizer, highest_rate * optimizer.rate_factor * spec.rate_factor);
    });
  }
}

}  // namespace

troupe::Placement placement_of(int placement) {
  static_assert(SERVER == static_cast<int>(troupe::Placement::kServer));
  return static_cast<troupe::Placement>(placement);
}

RowStorage TrainOptions::storage_of(const ParameterSpec& spec, bool is_sparse) const {
  if (!packs_tables || !is_sparse) return {};
  return {.rounding = seed.with("rounding").with(spec.name)};
}

Index TrainOptions::stored_width(const ParameterSpec& spec, bool is_sparse) const {
  const auto [first, second] = moment_widths(optimizer_of(spec).rule, spec.cols());
  return storage_of(spec, is_sparse).width_of(spec.cols()) + (spec.frozen ? 0 : first + second);
}

TrainOptions make_scoring_options(const Document& document) {
  return {.accumulate = document.config.train().accumulate(),
          .table_folder = table_folder_of(document)};
}

TrainOptions make_train_options(const Document& document, const Network& network,
                                const data::Dataset& train_set) {
  const Train& train = document.config.train();
  const Schedule& schedule = train.schedule();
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
                       .packs_tables = train.table_dtype() == Train::BFLOAT16,
                       .clip_norm = train.clip_norm(),
                       .max_skipped_steps = train.max_skipped_steps(),
                       .patience = train.early_stopping().patience(),
                       .bucket_bytes = static_cast<Index>(
                           std::ceil(document.config.cluster().bucket_mb() * (1 << 20))),
                       .staleness = document.config.cluster().staleness(),
                       .sends_bfloat16 = document.config.cluster().send_as() == Train::BFLOAT16,
                       .host_cache_bytes = document.config.cluster().host_cache_mb() * (1 << 20),
                       .table_folder = table_folder_of(document)};
  if (options.packs_tables && train.dtype() != Train::FLOAT32) {
    document.locations.fail("train.table_dtype", "bfloat16 needs train.dtype to be float32");
  }
  if (options.sends_bfloat16 && (options.is_reproducible() || train.dtype() != Train::FLOAT32)) {
    document.locations.fail("cluster.send_as",
                            "bfloat16 needs train.dtype to be float32, and cannot go with "
                            "train.reproducible, as its rounding depends on the ranks");
  }
  if (options.is_reproducible() && options.staleness > 0) {
    document.locations.fail("cluster.staleness", "it cannot go with train.reproducible");
  }
  if (document.config.cluster().has_gpu_cache_mb()) {
    options.gpu_cache_bytes = document.config.cluster().gpu_cache_mb() * (1 << 20);
  }
  const Checkpoint& checkpoint = document.config.checkpoint();
  options.checkpoints = {checkpoint.every_steps(), checkpoint.every_s(), checkpoint.at_end(),
                         checkpoint.keep(), checkpoint.deltas()};
  options.steps_per_epoch =
      data::BatchOrder(train_set, options.batches, options.seed).batch_count();
  options.total_steps = total_steps(document, options.steps_per_epoch);
  options.eval_every_steps =
      train.has_eval_every_steps() ? train.eval_every_steps() : options.steps_per_epoch;
  options.schedule = {.peak = set_optimizers(document, options),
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
