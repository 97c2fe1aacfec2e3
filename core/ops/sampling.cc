#include "core/ops/sampling.h"

#include <cmath>

#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "kernels/ruled_out.h"

namespace troupe::ops {
namespace {

double chance_of(Index id, Index classes, SamplingLaw law) {
  if (law == SamplingLaw::kUniform) return 1 / static_cast<double>(classes);
  return std::log1p(1 / static_cast<double>(id + 1)) / std::log1p(static_cast<double>(classes));
}

}  // namespace

std::vector<Type> SamplingCorrection::infer(const Graph& graph, std::span<const Type> in) const {
  check_ids(graph, in[0]);
  check_ids(graph, in[1]);
  return {{.dtype = dtype, .layout = in[0].layout, .width = check_known_rows(graph, in[1])}};
}

std::vector<Value> SamplingCorrection::differentiate(const GradientCall& /*call*/) const {
  return {};
}

void SamplingCorrection::run(const OpCall& call) const {
  const std::span<const Index> samples = call.in[1].ids;
  std::vector<double> corrections;
  for (const Index sample : samples) {
    corrections.push_back(
        -std::log(static_cast<double>(samples.size()) * chance_of(sample, classes, law)));
  }
  const View out = call.out[0].view;
  with_real_type(dtype, [&]<class T>() {
    std::vector<T> all(out.rows * out.cols);
    for (T* row = all.data(); const Index target : call.in[0].ids) {
      for (std::size_t at = 0; at < samples.size(); ++at) {
        row[at] = static_cast<T>(samples[at] == target ? kernels::kRuledOut : corrections[at]);
      }
      row += out.cols;
    }
    call.stream.upload(all.data(), out);
  });
}

std::vector<Index> draw_classes(Index count, Index classes, RandomKey key, SamplingLaw law) {
  std::vector<Index> samples;
  for (Index at = 0; at < count; ++at) {
    const double draw = key.with(at).uniform();
    const auto range = static_cast<double>(classes);
    const double position =
        law == SamplingLaw::kUniform ? draw * range : std::expm1(draw * std::log1p(range));
    samples.push_back(std::min(static_cast<Index>(position), classes - 1));
  }
  return samples;
}

Value sampling_correction(Value targets, Value samples, Index classes, DType dtype,
                          SamplingLaw law) {
  return apply<SamplingCorrection>({targets, samples}, classes, dtype, law);
}

}  // namespace troupe::ops
