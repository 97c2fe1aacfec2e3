#pragma once

#include <cstdint>
#include <span>

#include "core/optim/optimizer.h"
#include "core/optim/parameter.h"
#include "core/tensor/row_range.h"
#include "core/tensor/safetensors.h"
#include "core/tensor/tensor.h"

namespace troupe {

/// A number that no values have had as their version yet. See kernels::MatMul::b_version.
std::uint64_t new_version();

/// Some or all rows of one parameter, with their optimizer state. They are known by their places
/// in the range, and trained either whole, by `update`, or by `update_rows`, and never both.
///
/// Trained by rows, they decay lazily: a true value is the stored one times a scale, so a step
/// costs only the rows that it touches and still equals decaying every row.
class Weights {
 public:
  using Id = Index;

  /// The values are undefined until `initialize` or `load`.
  Weights(ParameterSpec spec, RowRange range, Device& device);

  void initialize(RandomKey seed, Stream& stream);
  /// Holds no more than a small piece of the file in memory at a time.
  void load(const SafetensorsReader& saved, Stream& stream);
  /// Makes the moments now, rather than in the first update.
  void prepare(const OptimizerOptions& optimizer, Stream& stream);

  [[nodiscard]] const ParameterSpec& spec() const { return spec_; }
  [[nodiscard]] RowRange range() const { return range_; }

  /// The true values are these times `scale`, which is 1 if they are trained whole.
  [[nodiscard]] ConstView values() const { return values_.view(); }
  [[nodiscard]] double scale() const { return scale_; }
  /// Changes whenever the values do.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// The true values of some rows, or zeros for a place of -1.
  void read_rows(std::span<const Index> places, View out, Stream& stream) const;

  void update(ConstView gradient, const OptimizerOptions& optimizer, StepSize size, Stream& stream);
  /// `places` are distinct. The moments of other rows are left alone.
  void update_rows(std::span<const Index> places, ConstView gradient,
                   const OptimizerOptions& optimizer, StepSize size, Stream& stream);

  /// Gives a row these true values and zero moments. The place after the last adds a row.
  void restart_row(Index place, std::span<double> values, Stream& stream);

 private:
  /// stored = stored * keep - gain * (the optimizer's step).
  void apply(const Index* places, ConstView gradient, const OptimizerOptions& optimizer,
             StepSize size, double keep, double gain, Stream& stream);

  ParameterSpec spec_;
  RowRange range_;
  Tensor values_;
  double scale_ = 1;
  std::uint64_t version_ = new_version();
  Tensor first_moment_;  ///< Without columns if the optimizer has none, as is the second.
  Tensor second_moment_;
};

}  // namespace troupe
