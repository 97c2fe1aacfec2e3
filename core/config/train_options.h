#pragma once

#include <optional>
#include <string>

#include "core/data/batch/batch_order.h"
#include "core/optim/optimizer.h"
#include "core/optim/parameter.h"
#include "core/optim/run_offset.h"
#include "core/optim/schedule.h"
#include "core/optim/weights.h"

namespace troupe {
struct Network;
}

namespace troupe::config {

struct Document;

/// From a value of the schema's enum.
troupe::Placement placement_of(int placement);

struct CheckpointOptions {
  Index every_steps = 0;  ///< 0 is never.
  double every_s = 0;     ///< Likewise.
  bool at_end = false;
  Index keep = 1;
  Index deltas = 0;  ///< At most so many follow a whole one.
};

/// The `train`, `cluster` and `checkpoint` sections, resolved against the data and the model.
struct TrainOptions {
  RandomKey seed;
  data::BatchOptions batches;
  Index accumulate = 1;
  Index fixed_micro_batches = 0;  ///< Of each batch, in reproducible mode. Otherwise 0.
  Index steps_per_epoch = 1;
  Index total_steps = 0;
  Index eval_every_steps = 1;
  Index log_every_steps = 1;

  OptimizerOptions optimizer;
  std::optional<OptimizerOptions> table_optimizer;
  bool packs_tables = false;  ///< The sparse ones, in bfloat16.
  RateSchedule schedule;
  double clip_norm = 0;
  int max_skipped_steps = 1;

  std::string metric;  ///< The dev metric that chooses the model.
  int patience = 0;

  Index bucket_bytes = 1;
  int staleness = 0;
  bool sends_bfloat16 = false;
  std::optional<double> gpu_cache_bytes;
  double host_cache_bytes = 0;
  Path table_folder;
  CheckpointOptions checkpoints;
  RunOffset offset;

  [[nodiscard]] const OptimizerOptions& optimizer_of(const ParameterSpec& spec) const {
    return spec.is_table && table_optimizer ? *table_optimizer : optimizer;
  }

  /// In memory.
  [[nodiscard]] RowStorage storage_of(const ParameterSpec& spec, bool is_sparse) const;
  /// Of a row with its moments.
  [[nodiscard]] Index stored_width(const ParameterSpec& spec, bool is_sparse) const;

  [[nodiscard]] bool is_reproducible() const { return fixed_micro_batches > 0; }
  /// With staleness all rows are pulled ahead, and bfloat16 would round early ones otherwise.
  [[nodiscard]] bool can_pull_early() const { return staleness == 0 && !sends_bfloat16; }

  /// Whether the dev set is scored after this step, and the model perhaps saved.
  [[nodiscard]] bool reviews_after(Index step) const {
    return step % eval_every_steps == 0 || step == total_steps;
  }

  /// The source of a step's dropout and samples.
  [[nodiscard]] RandomKey noise(Index step) const {
    return seed.with("noise").with(offset.steps + step);
  }
};

/// For a job of no steps.
TrainOptions make_scoring_options(const Document& document);

TrainOptions make_train_options(const Document& document, const Network& network,
                                const data::Dataset& train);

}  // namespace troupe::config
