#pragma once

#include <cstdint>
#include <span>

#include "core/optim/optimizer.h"
#include "core/optim/parameter.h"
#include "core/tensor/safetensors.h"
#include "core/tensor/tensor.h"

namespace troupe {

/// The values of one parameter, with its optimizer state. It is trained either whole, by `update`,
/// or by rows, by `update_rows`, and never both.
///
/// Trained by rows, it decays lazily: a true value is the stored one times a scale, so a step costs
/// only the rows that it touches and still equals decaying every row.
class Weights {
 public:
  /// With its first values.
  Weights(ParameterSpec spec, RandomKey seed, Stream& stream);
  /// With the values of a saved model.
  Weights(ParameterSpec spec, const SafetensorsReader& saved, Stream& stream);

  [[nodiscard]] const ParameterSpec& spec() const { return spec_; }

  /// For a parameter that is trained whole.
  [[nodiscard]] ConstView values() const { return values_.view(); }
  /// Changes whenever the values do, and is never that of another parameter.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// For a parameter that is trained by rows, where all of it must be read. It folds the scale in,
  /// and is good until the next update.
  ConstView whole(Stream& stream);

  /// The true values of some rows.
  void read_rows(std::span<const Index> ids, View out, Stream& stream) const;
  /// For saving. It is good until the next update.
  [[nodiscard]] TensorLoan lend() const;

  void update(ConstView gradient, const OptimizerOptions& optimizer, StepSize size, Stream& stream);
  /// `ids` are distinct. The moments of other rows are left alone.
  void update_rows(std::span<const Index> ids, ConstView gradient,
                   const OptimizerOptions& optimizer, StepSize size, Stream& stream);

 private:
  Weights(ParameterSpec spec, Stream& stream);

  /// stored = stored * keep - gain * (the optimizer's step).
  void apply(const Index* rows, ConstView gradient, const OptimizerOptions& optimizer,
             StepSize size, double keep, double gain, Stream& stream);

  ParameterSpec spec_;
  Tensor values_;
  double scale_ = 1;
  std::uint64_t version_;
  Tensor first_moment_;  ///< Made by the first update that needs it, as is the second.
  Tensor second_moment_;
};

}  // namespace troupe
