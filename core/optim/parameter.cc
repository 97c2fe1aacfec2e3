#include "core/optim/parameter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/suggest.h"
#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe {

void initialize(const ParameterSpec& spec, RandomKey seed, View values, Stream& stream) {
  using enum Initializer::Kind;
  const Initializer& initializer = spec.initializer;
  if (initializer.kind == kConstant) return stream.launch(kernels::fill(values, initializer.value));

  const double spread = initializer.kind == kXavier
                            ? std::sqrt(6.0 / static_cast<double>(spec.rows() + spec.cols()))
                            : initializer.value;
  const RandomKey key = seed.with("initial values").with(spec.name);
  const Index piece_rows = ceil_div(1 << 14, values.cols);
  std::vector<double> piece;
  for (Index first = 0; first < values.rows; first += piece_rows) {
    const Index rows = std::min(piece_rows, values.rows - first);
    piece.clear();
    for (Index row = first; row < first + rows; ++row) {
      const RandomKey row_key = key.with(row);
      for (Index col = 0; col < values.cols; ++col) {
        const RandomKey draw = row_key.with(col);
        piece.push_back(spread *
                        (initializer.kind == kNormal ? draw.normal() : 2 * draw.uniform() - 1));
      }
    }
    write_values(stream, piece, values.slice_rows(first, rows));
  }
}

Value ParameterRegistry::declare(ParameterSpec spec) {
  const auto shared = std::ranges::find(specs_, spec.name, &ParameterSpec::name);
  if (shared != specs_.end()) {
    if (shared->shape != spec.shape || shared->dtype != spec.dtype) {
      throw InputError("the shared parameter '{}' is {} {}, but here it would have to be {} {}",
                       spec.name, name_of(shared->dtype), shared->shape, name_of(spec.dtype),
                       spec.shape);
    }
    shared_.insert(spec.name);
    return leaves_[shared - specs_.begin()];
  }
  const LayoutId layout = spec.is_table ? graph_.table_layout(spec.name, spec.rows())
                                        : graph_.fixed_layout(spec.rows());
  leaves_.push_back(
      graph_.leaf(spec.name, {.dtype = spec.dtype, .layout = layout, .width = spec.cols()}));
  specs_.push_back(std::move(spec));
  return leaves_.back();
}

int ParameterRegistry::index_of(const std::string& name) const {
  const auto found = std::ranges::find(specs_, name, &ParameterSpec::name);
  if (found != specs_.end()) return static_cast<int>(found - specs_.begin());
  std::vector<std::string> names(specs_.size());
  std::ranges::transform(specs_, names.begin(), &ParameterSpec::name);
  throw InputError("there is no parameter '{}'; {}", name, suggest(name, names));
}

}  // namespace troupe
