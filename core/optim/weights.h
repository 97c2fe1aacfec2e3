#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "core/optim/changed_rows.h"
#include "core/optim/optimizer.h"
#include "core/optim/parameter.h"
#include "core/optim/row_cache.h"
#include "core/optim/row_store.h"
#include "core/tensor/row_range.h"
#include "core/tensor/safetensors.h"
#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe {

/// A number that no values have had as their version yet. See kernels::MatMul::b_version.
std::uint64_t new_version();

/// How weights that are trained by rows are kept.
struct RowStorage {
  /// The width of a row's stored values.
  [[nodiscard]] Index width_of(Index cols) const;

  /// If set, the values are bfloat16, and this is the source of their rounding.
  std::optional<RandomKey> rounding;
  /// If set, the rows lie in a file in this folder, and are trained through a cache.
  std::optional<Path> folder;
};

/// Some or all rows of one parameter, with their optimizer state. They are known by their places
/// in the range, and trained either whole, by `update`, or by `update_rows`, and never both.
///
/// Trained by rows, they decay lazily: a true value is the stored one times a scale, so a step
/// costs only the rows that it touches and still equals decaying every row.
class Weights {
 public:
  using Id = Index;

  /// The values are undefined until `initialize`, `load` or `restore`.
  Weights(ParameterSpec spec, RowRange range, Device& device, RowStorage storage = {});

  void initialize(RandomKey seed, Stream& stream);
  /// `append_row` gives the true values of a row of the whole parameter. `scale` is that of rows
  /// that are to be restored beside them.
  void initialize(const std::function<void(Index row, std::vector<double>&)>& append_row,
                  Stream& stream, double scale = 1);
  /// Holds no more than a small piece of the file in memory at a time.
  void load(const SafetensorsReader& saved, Stream& stream);
  /// Makes the moments now, rather than in the first update.
  void prepare(const OptimizerOptions& optimizer, Stream& stream);

  [[nodiscard]] const ParameterSpec& spec() const { return spec_; }
  [[nodiscard]] RowRange range() const { return range_; }

  /// With the default RowStorage, the true values are these times `scale`, which is 1 if they are
  /// trained whole.
  [[nodiscard]] ConstView values() const { return store_.parts().front(); }
  [[nodiscard]] double scale() const { return scale_; }
  /// Changes whenever the values do.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// The true values of some rows, or zeros for a place of -1. It passes any cache by.
  void read_rows(std::span<const Index> places, View out, Stream& stream) const;
  /// The same before they are multiplied by `scale`, from weights that are in memory.
  void read_stored_rows(std::span<const Index> places, View out, Stream& stream) const;
  /// The same as `read_rows` through the cache, on its stream.
  void read_cached_rows(std::span<const Index> places, View out) const;

  void update(ConstView gradient, const OptimizerOptions& optimizer, StepSize size, Stream& stream);
  /// `places` are distinct. The moments of other rows are left alone. Rounding follows from each
  /// row's name, which by default is its number in the whole parameter.
  void update_rows(std::span<const Index> places, ConstView gradient,
                   const OptimizerOptions& optimizer, StepSize size, Stream& stream,
                   std::span<const std::uint64_t> names = {});

  /// Whether `update_rows` can be given a `clip_factor`, before the host knows of the step.
  [[nodiscard]] bool can_update_ahead(const OptimizerOptions& optimizer, double rate) const {
    return !would_fold(optimizer, rate);
  }
  /// After such an update, once the host knows. Until then, only `read_rows` may be called.
  void conclude_update(bool was_skipped);

  /// From now on, updates pass through a cache of so many rows on `device`.
  /// These weights are on the host, have their moments, and are not moved again.
  void use_cache(Index rows, Stream& device, Stream& host);
  /// Null without one. Until it has written back, `values` and `store` are stale.
  [[nodiscard]] RowCache* cache() const { return cache_.get(); }
  void prefetch(std::span<const Index> places) const;

  /// Gives a row these true values and zero moments. The place after the last adds a row.
  void restart_row(Index place, std::span<double> values, Stream& stream);

  // For checkpoints.

  [[nodiscard]] const RowStore& store() const { return store_; }
  [[nodiscard]] bool is_packed() const { return rounding_.has_value(); }
  [[nodiscard]] const ChangedRows& changes() const { return changes_; }
  void track_changes() { changes_.restart(); }

  /// The guard gets the places of rows that are about to change, except in `update` and a fold.
  void set_guard(std::function<void(std::span<const Index>)> guard) { guard_ = std::move(guard); }
  /// Whether `update_rows` at this rate would fold the scale into every stored value.
  [[nodiscard]] bool would_fold(const OptimizerOptions& optimizer, double rate) const;

  /// Takes the chunk's scale and those of its rows that are in the range, and returns their number.
  /// Throws InputError if its rows are of another kind.
  Index restore(const RowChunk& chunk, Stream& stream);
  /// The same with a place for each of its rows, or -1. The place after the last adds a row.
  void restore(const RowChunk& chunk, std::span<const Index> places, Stream& stream);

 private:
  /// The scale from before an update that the device may have skipped.
  struct EarlierScale {
    double scale = 1;
    const double* clip_factor = nullptr;
  };

  /// Stores values, in host memory and the parameter's dtype, with zero moments.
  void put_rows(Index first_place, ConstView rows, Stream& stream);
  void put_rows(Index first_place, std::span<double> true_values, Stream& stream);
  void gather(ConstView stored, std::span<const Index> rows, View out, Stream& stream) const;
  void fold(Stream& stream);
  void scale_stored(View stored, double factor, Stream& stream) const;
  /// stored = stored * keep - gain * (the optimizer's step).
  [[nodiscard]] kernels::Update update_of(const RowStore::Parts& parts, ConstView gradient,
                                          const OptimizerOptions& optimizer, StepSize size,
                                          double keep, double gain) const;
  [[nodiscard]] double own_rate(const OptimizerOptions& optimizer, double rate) const {
    return rate * optimizer.rate_factor * spec_.rate_factor;
  }

  ParameterSpec spec_;
  RowRange range_;
  std::optional<RandomKey> rounding_;
  RowStore store_;
  double scale_ = 1;
  std::uint64_t version_ = new_version();
  ChangedRows changes_;
  Tensor unpacked_;  ///< The packed rows of an update, while it works on them.
  std::function<void(std::span<const Index>)> guard_;
  EarlierScale earlier_;
  std::unique_ptr<RowCache> cache_;
  Stream* host_stream_ = nullptr;  ///< With a cache.
};

}  // namespace troupe
