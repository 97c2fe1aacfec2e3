#include "core/optim/weights.h"

#include <atomic>
#include <cmath>
#include <utility>

#include "core/tensor/ids.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

// Stored values grow as the scale falls. Folding here keeps them within two bits of the true ones.
constexpr double kFoldBelow = 0.25;

std::uint64_t new_version() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Weights::Weights(ParameterSpec spec, Stream& stream)
    : spec_(std::move(spec)),
      values_(stream.device(), spec_.dtype, spec_.rows(), spec_.cols()),
      version_(new_version()) {}

Weights::Weights(ParameterSpec spec, RandomKey seed, Stream& stream)
    : Weights(std::move(spec), stream) {
  initialize(spec_, seed, values_.view(), stream);
}

Weights::Weights(ParameterSpec spec, const SafetensorsReader& saved, Stream& stream)
    : Weights(std::move(spec), stream) {
  saved.read(spec_.name, spec_.shape, values_.view(), stream);
}

void Weights::read_rows(std::span<const Index> ids, View out, Stream& stream) const {
  check_range(ids, spec_.rows());
  stream.launch(kernels::GatherRows{
      .source = values_.view(), .rows = stream.stage(ids), .out = out, .scale = scale_});
}

ConstView Weights::whole(Stream& stream) {
  if (scale_ != 1) {
    stream.launch(kernels::scale(values_.view(), std::exchange(scale_, 1), values_.view()));
    version_ = new_version();
  }
  return values_.view();
}

TensorLoan Weights::lend() const { return {spec_.name, spec_.shape, values_.view(), scale_}; }

void Weights::update(ConstView gradient, const OptimizerOptions& optimizer, StepSize size,
                     Stream& stream) {
  if (spec_.frozen) return;
  const double factor = decay_factor(optimizer, size.rate * spec_.rate_factor);
  const double gain = optimizer.decay_mode == DecayMode::kAdamW ? 1 : factor;
  apply(nullptr, gradient, optimizer, size, factor, gain, stream);
}

void Weights::update_rows(std::span<const Index> ids, ConstView gradient,
                          const OptimizerOptions& optimizer, StepSize size, Stream& stream) {
  if (spec_.frozen) return;
  check_range(ids, spec_.rows());
  const double before =
      std::exchange(scale_, scale_ * decay_factor(optimizer, size.rate * spec_.rate_factor));
  const double gain = 1 / (optimizer.decay_mode == DecayMode::kAdamW ? scale_ : before);
  apply(stream.stage(ids), gradient, optimizer, size, 1, gain, stream);
  if (scale_ < kFoldBelow) whole(stream);
}

void Weights::apply(const Index* rows, ConstView gradient, const OptimizerOptions& optimizer,
                    StepSize size, double keep, double gain, Stream& stream) {
  using enum UpdateRule;
  const UpdateRule rule = optimizer.rule;
  if (first_moment_.view().data == nullptr && (rule == kMomentum || rule == kAdam)) {
    first_moment_ = Tensor::zeros(stream, spec_.dtype, spec_.rows(), spec_.cols());
  }
  if (second_moment_.view().data == nullptr && rule != kSgd && rule != kMomentum) {
    second_moment_ =
        Tensor::zeros(stream, spec_.dtype, spec_.rows(), rule == kRowAdagrad ? 1 : spec_.cols());
  }
  UpdateFactors factors{.keep = keep,
                        .rate = size.rate * spec_.rate_factor * gain,
                        .gradient_scale = size.gradient_scale,
                        .first_decay = optimizer.first_decay,
                        .second_decay = optimizer.second_decay,
                        .epsilon = optimizer.epsilon};
  if (rule == kAdam) {
    factors.rate /= 1 - std::pow(optimizer.first_decay, size.step);
    factors.second_correction = 1 / (1 - std::pow(optimizer.second_decay, size.step));
  }
  stream.launch(kernels::Update{.rule = rule,
                                .factors = factors,
                                .gradient = gradient,
                                .rows = rows,
                                .weights = values_.view(),
                                .first_moment = first_moment_.view(),
                                .second_moment = second_moment_.view()});
  version_ = new_version();
}

}  // namespace troupe
