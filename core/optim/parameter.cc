#include "core/optim/parameter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/suggest.h"

namespace troupe {

FirstValues::FirstValues(const ParameterSpec& spec, RandomKey seed)
    : initializer_(spec.initializer),
      cols_(spec.cols()),
      key_(seed.with("initial values").with(spec.name)) {
  if (initializer_.kind != Initializer::Kind::kXavier) return;
  // Nobody knows how many rows a keyed table will have, so it counts as square.
  const Index rows = spec.admission ? cols_ : spec.rows();
  initializer_ = {Initializer::Kind::kUniform, std::sqrt(6.0 / static_cast<double>(rows + cols_))};
}

void FirstValues::append_row(std::uint64_t row, std::vector<double>& values) const {
  const auto [kind, spread] = initializer_;
  values.resize(values.size() + cols_, spread);
  if (kind == Initializer::Kind::kConstant) return;
  const RandomKey row_key = key_.with(row);
  for (Index col = 0; double& value : std::span(values).last(cols_)) {
    const RandomKey draw = row_key.with(col++);
    value *= kind == Initializer::Kind::kNormal ? draw.normal() : 2 * draw.uniform() - 1;
  }
}

Value ParameterRegistry::declare(ParameterSpec spec) {
  const auto shared = std::ranges::find(specs_, spec.name, &ParameterSpec::name);
  if (shared != specs_.end()) {
    if (shared->admission != spec.admission) {
      throw InputError(
          "the layers that share '{}' must all read raw fields, with the same capacity and "
          "admit_after, or else none",
          spec.name);
    }
    if (shared->shape != spec.shape || shared->dtype != spec.dtype) {
      throw InputError("the shared parameter '{}' is {} {}, but here it would have to be {} {}",
                       spec.name, name_of(shared->dtype), shared->shape, name_of(spec.dtype),
                       spec.shape);
    }
    if (spec.placement && shared->placement.value_or(*spec.placement) != spec.placement) {
      throw InputError("the shared parameter '{}' is given two placements", spec.name);
    }
    if (spec.placement) shared->placement = spec.placement;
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
