#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/exec/executor.h"
#include "core/nn/metrics.h"
#include "dist/train/share.h"

namespace troupe {

/// Runs a network on one piece after another, and reads the results back to the host.
class Runner {
 public:
  enum class Purpose : std::uint8_t {
    kPredict,  ///< The output's scores. The targets are not read.
    kScore,    ///< The output's scores and the losses.
    kTrain,    ///< The losses, and the gradients of the parameters that are not frozen.
  };

  Runner(const config::Network& network, Purpose purpose, Stream& stream);

  /// See Executor::bind.
  void bind(int parameter, ConstView values, std::uint64_t version = 0);

  void run(const Piece& piece, const RunOptions& options = {});

  // The rest are about the last run, and take its piece.

  [[nodiscard]] ConstView gradient(int parameter) const;

  /// The best class for each row of the output. The first of equal scores wins.
  [[nodiscard]] std::vector<Index> best_classes() const;

  /// Adds the examples, their tokens and their losses.
  void tally_losses(const Piece& piece, nn::Tally& tally) const;

  /// Adds how the best classes compare with the labels.
  void tally_predictions(const Piece& piece, const data::Dataset& dataset, nn::Tally& tally) const;

 private:
  /// The true classes of one row of a head's scores.
  [[nodiscard]] std::span<const Index> targets_of(const config::Network::Head& head,
                                                  const Piece& piece, Index row) const;

  const config::Network& network_;
  Stream& stream_;
  Executor executor_;
};

}  // namespace troupe
