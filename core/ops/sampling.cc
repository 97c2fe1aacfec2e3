#include <cmath>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/tensor/tensor.h"

namespace troupe::ops {
namespace {

// Far below any real score, and finite, so that its product with zero is zero.
constexpr double kRuledOut = -1e30;

double log_uniform_chance(Index id, Index classes) {
  return std::log1p(1 / static_cast<double>(id + 1)) / std::log1p(static_cast<double>(classes));
}

/// Inputs: the targets and the samples. The ids are on the host, so it is worked out there.
class SamplingCorrection final : public Op {
 public:
  SamplingCorrection(Index classes, DType dtype) : classes_(classes), dtype_(dtype) {}

  [[nodiscard]] std::string_view name() const override { return "sampling_correction"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_ids(graph, in[0]);
    check_ids(graph, in[1]);
    return {{.dtype = dtype_, .layout = in[0].layout, .width = check_known_rows(graph, in[1])}};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& /*call*/) const override {
    return {};
  }

  void run(const OpCall& call) const override {
    const std::span<const Index> samples = call.in[1].ids;
    std::vector<double> corrections;
    for (const Index sample : samples) {
      corrections.push_back(
          -std::log(static_cast<double>(samples.size()) * log_uniform_chance(sample, classes_)));
    }
    std::vector<double> row(samples.size());
    for (Index index = 0; const Index target : call.in[0].ids) {
      for (std::size_t at = 0; at < row.size(); ++at) {
        row[at] = samples[at] == target ? kRuledOut : corrections[at];
      }
      write_values(call.stream, row, call.out[0].view.slice_rows(index++, 1));
    }
  }

 private:
  Index classes_;
  DType dtype_;
};

}  // namespace

std::vector<Index> draw_classes(Index count, Index classes, RandomKey key) {
  std::vector<Index> samples;
  for (Index at = 0; at < count; ++at) {
    const double position =
        std::expm1(key.with(at).uniform() * std::log1p(static_cast<double>(classes)));
    samples.push_back(std::min(static_cast<Index>(position), classes - 1));
  }
  return samples;
}

Value sampling_correction(Value targets, Value samples, Index classes, DType dtype) {
  return apply<SamplingCorrection>({targets, samples}, classes, dtype);
}

}  // namespace troupe::ops
